"""`remit log` and `audit`: events, of one mission or across missions."""

from collections.abc import AsyncIterator
from typing import Literal

import click

from ...api.mission_replies import EventPage, EventReply
from ...base.json import Json
from ...client.over_nats import NatsClient
from .. import clocks
from ..invocation import Invocation
from ..options import client_command, limit_option, owner_option
from ..terminal import output
from ..terminal.sanitize import as_json
from .formats import export_events, format_option
from .listing import DETAIL_CHARS, Row, print_list

_ACTOR_STYLES = {"user": "yellow", "ai": "cyan", "system": "dim"}
_CLEAR_DETAILS = (
    "guardrail",
    "target_agent",
    "child",
    "proposal",
    "state",
    "outcome",
    "verdict",
    "cause",
    "error",
    "message",
)
_SEALED_DETAILS = ("objective", "question", "arguments", "feedback", "reason", "text", "error")


def _events(
    invocation: Invocation, verb: Literal["log", "audit"], format: str | None, limit: int | None, **filters: str | None
) -> None:
    if format:
        export_events(invocation, format, verb, limit, filters)
    else:
        _list_events(invocation, verb, limit, filters)


@click.command()
@click.argument("id")
@owner_option
@format_option
@limit_option(None)
@client_command
def log(invocation: Invocation, format: str | None, limit: int | None, **target: str | None) -> None:
    """List a mission's events."""
    _events(invocation, "log", format, limit, **target)


@click.command()
@click.option("--actor", metavar="WHO", help="Caused by this person or agent, such as ada, Ada Byron or ai:cashflow.")
@click.option("--for", "--owner", "owner", metavar="USER", help="Done for this user.")
@click.option("--agent", metavar="NAME", help="In this agent's tasks.")
@click.option("--tool", metavar="NAME", help="About this tool.")
@click.option("--mission", metavar="ID", help="In this mission.")
@click.option("--type", metavar="TYPE", help="Of this type, such as proposal_decided.")
@click.option("--since", metavar="TIME", help="From this time on: 2h, yesterday, 2026-03-04.")
@click.option("--until", metavar="TIME", help="Before this time.")
@click.option("--through", metavar="DAY", help="Up to the end of this day.")
@click.option("--newest", is_flag=True, help="List the newest first.")
@format_option
@limit_option(None)
@client_command
def audit(invocation: Invocation, format: str | None, limit: int | None, newest: bool, **filters: str | None) -> None:
    """Show who did what, and for whom, across missions."""
    filters["user"] = filters.pop("owner")  # Unlike `owner`, it can be a name.
    _events(invocation, "audit", format, limit, order="newest" if newest else "oldest", **filters)


def _list_events(invocation: Invocation, verb: Literal["log", "audit"], limit: int | None, filters: Json) -> None:
    spans_missions = not (filters.get("id") or filters.get("mission"))

    def row(event: EventReply) -> Row:
        return {
            clocks.heading("TIME"): output.line(clocks.cell(event["time"]), "dim"),
            **({"MISSION": event["mission"]} if spans_missions else {}),
            "TASK": event["task"],
            "ACTOR": output.line(output.actor(event["actor"]), _ACTOR_STYLES.get(event["actor"]["kind"], "")),
            "EVENT": event["type"],
            "DETAIL": output.line(_detail(event), width=DETAIL_CHARS),
        }

    def pages(client: NatsClient) -> AsyncIterator[EventPage]:
        return (client.log if verb == "log" else client.audit).pages(limit, **filters)

    print_list(invocation, "events", pages, lambda page: page["events"], row)


def _detail(event: EventReply) -> str:
    if event["type"] == "task_claimed":
        takeover = f", delivery {event['delivery']}" if event["delivery"] > 1 else ""
        return f"worker {event['worker']}{takeover}"
    content = event["content"] or {}
    parts = [f"step {event['step']}"] if "step" in event else []
    parts += [",".join(event["tools"]) if "tools" in event else event.get("tool")]
    parts += [event.get(key) for key in _CLEAR_DETAILS]
    if content.get("edited"):
        parts += [f"edited from {as_json(content['proposed']['arguments'])} to {as_json(content['arguments'])}"]
        content = content | {"arguments": None}
    elif "proposed" in content:
        content = content | {"arguments": content["proposed"]["arguments"]}
    parts += [content.get(key) for key in _SEALED_DETAILS]
    parts += [event.get("unreadable")]
    return " · ".join(part if isinstance(part, str) else as_json(part) for part in parts if part)
