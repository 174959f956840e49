"""`remit ls`, `inbox`, `log`, `audit`, `usage` and `agents`."""

from collections.abc import Callable

from rich.text import Text

from ..base.json import Json
from . import clocks, output, waiting
from .client import Client
from .invocation import Invocation
from .sanitize import as_json
from .session import with_client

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
_SEALED_DETAILS = ("objective", "arguments", "feedback", "reason", "text", "error")
_DETAIL_CHARS = 300
_SUMS = {
    "CALLS": "calls",
    "INPUT": "input_tokens",
    "OUTPUT": "output_tokens",
    "LOST": "lost_tokens",
    "TOKENS": "tokens",
}
_MORE = "There are more; raise --limit to see them."


def missions(invocation: Invocation, limit: int, filters: Json) -> None:
    def row(mission: Json) -> dict[str, str | Text]:
        return {
            "ID": output.line(mission["id"], "bold"),
            "STATE": output.state_word(mission["state"]),
            "AGENT": mission["agent"],
            clocks.heading("STARTED"): clocks.cell(mission["created"]),
            "OBJECTIVE": output.line(mission["title"] or mission["objective"], width=_DETAIL_CHARS),
        }

    _list(invocation, "list", "missions", limit, filters, row)


def inbox(invocation: Invocation, limit: int, owner: str | None) -> None:
    async def fetch(client: Client) -> tuple[list[Json], list[Json]]:
        pages = [page async for page in client.pages("inbox", "items", limit, owner=owner)]
        listed = client.pages("schedule_list", "schedules", None)
        paused = [each async for page in listed for each in page["schedules"] if each["paused_by"] == "failures"]
        return pages, [each for each in paused if owner in (None, each["owner"])]

    pages, paused = with_client(invocation, fetch)
    items, after = [item for page in pages for item in page["items"]], pages[-1]["next"]
    if invocation.json:
        print(as_json({"items": items, "next": after} | ({"paused_schedules": paused} if paused else {})))
        return
    for each in paused:
        output.say(output.line(f"Schedule {each['schedule']} is paused after {each['failures']} failures", "bold"))
        for verb in ("show", "resume"):
            output.say("  ", output.line(invocation.command("schedule", verb, each["schedule"]), "bold"))
        print()
    for item in items:
        output.say(output.line(f"Mission {item['mission']} of {item['owner']}", "bold"))
        output.console().print(waiting.panel(item))
        if not item["yours"]:
            output.say(output.line(f"It waits for {waiting.deciders(item, item['owner'])}."))
        for command in waiting.commands(invocation, item["owner"], item["mission"], item):
            output.say("  ", output.line(command, "bold"))
        print()
    if after or not (items or paused):
        output.say((_MORE if after else "Nothing waits for you.", "dim"), stderr=True)


def usage(invocation: Invocation, filters: Json) -> None:
    rows, _ = _fetch(invocation, "usage", "usage", None, filters, dict)
    if invocation.json:
        print(as_json({"usage": rows, "next": None}))
        return
    if not rows:
        output.say(("Nothing was spent.", "dim"), stderr=True)
        return
    groups = filters["by"]
    if len(rows) > 1:
        total = {key: sum(row[key] for row in rows) for key in (*_SUMS.values(), "cost")}
        rows.append(total | dict.fromkeys(groups, "") | {groups[0]: output.line("total", "bold")})
    output.table(
        [*map(str.upper, groups), *_SUMS, "COST"],
        (
            [*(row[key] for key in groups), *(f"{row[key]:,}" for key in _SUMS.values()), output.money(row["cost"])]
            for row in rows
        ),
    )


def agents(invocation: Invocation, skill: str | None) -> None:
    def row(agent: Json) -> dict[str, str | Text]:
        count = len(agent["workers"])
        return {
            "NAME": output.line(agent["name"], "bold"),
            "VERSION": agent["version"] or "never run",
            "WORKERS": output.line(f"{count}, versions differ", "yellow") if agent["workers_disagree"] else str(count),
            "SKILLS": ",".join(each["name"] for each in agent["skills"]) or "-",
            "TOOLS": ",".join(agent["tools"]) or "-",
            "DELEGATES": ",".join(agent["delegates"]) or "-",
            "DESCRIPTION": agent["description"],
        }

    _list(invocation, "agents", "agents", None, {"skill": skill}, row)


def events(invocation: Invocation, verb: str, limit: int | None, filters: Json) -> None:
    spans_missions = not (filters.get("id") or filters.get("mission"))

    def row(event: Json) -> dict[str, str | Text]:
        return {
            clocks.heading("TIME"): output.line(clocks.cell(event["time"]), "dim"),
            **({"MISSION": event["mission"]} if spans_missions else {}),
            "TASK": event["task"],
            "ACTOR": output.line(output.actor(event["actor"]), _ACTOR_STYLES.get(event["actor"]["kind"], "")),
            "EVENT": event["type"],
            "DETAIL": output.line(_detail(event), width=_DETAIL_CHARS),
        }

    _list(invocation, verb, "events", limit, filters, row)


def _detail(event: Json) -> str:
    if event["type"] == "task_claimed":
        takeover = f", delivery {event['delivery']}" if event["delivery"] > 1 else ""
        return f"worker {event['worker']}{takeover}"
    content = event["content"] or {}
    parts = [f"step {event['step']}"] if "step" in event else []
    parts += [",".join(event["tools"]) if "tools" in event else event.get("tool")]
    parts += [event.get(key) for key in _CLEAR_DETAILS]
    parts += [content.get(key) for key in _SEALED_DETAILS]
    parts += [event.get("unreadable")]
    return " · ".join(part if isinstance(part, str) else as_json(part) for part in parts if part)


def _list(
    invocation: Invocation,
    verb: str,
    key: str,
    limit: int | None,
    filters: Json,
    row: Callable[[Json], dict[str, str | Text]],
) -> None:
    items, after = _fetch(invocation, verb, key, limit, filters, dict if invocation.json else row)
    if invocation.json:
        print(as_json({key: items, "next": after}))
    elif not items:
        output.say((f"No {key}.", "dim"), stderr=True)
    else:
        output.table([*items[0]], ([*item.values()] for item in items))
        if after:
            output.say((_MORE, "dim"), stderr=True)


def _fetch(
    invocation: Invocation, verb: str, key: str, limit: int | None, filters: Json, kept: Callable[[Json], Json]
) -> tuple[list[Json], str | None]:
    async def fetch(client: Client) -> tuple[list[Json], str | None]:
        items: list[Json] = []
        after = None
        async for page in client.pages(verb, key, limit, **filters):
            items += map(kept, page[key])
            after = page["next"]
        return items, after

    return with_client(invocation, fetch)
