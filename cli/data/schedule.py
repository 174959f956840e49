"""`remit schedule`: add, edit, list, show and control schedules."""

import os
import secrets
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any, TypeVar

import click
from rich.text import Text

from ...api.schedules import (
    AddedScheduleReply,
    BriefScheduleReply,
    RemovedScheduleReply,
    ScheduleReply,
    ScheduleRunReply,
)
from ...client.over_nats import NatsClient
from .. import inputs
from ..invocation import Invocation
from ..options import Amount, client_command, limit_option
from ..runtime.session import ask, with_client
from ..terminal import output
from ..terminal.sanitize import as_json

ReplyT = TypeVar("ReplyT", bound=ScheduleReply | RemovedScheduleReply)

_LIMITS = ("tokens", "cost", "seconds", "steps")
_UNITS = (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1))


_owner_option = click.option("--owner", metavar="USER", help="This user's, if you audit them.")
_DEFINITION_OPTIONS = (
    click.option("--at", metavar="TIME", help="Once: 'tomorrow 9am', 'in 2 hours', '2027-03-04 09:30'."),
    click.option("--every", metavar="LENGTH", help="At an interval: 15m, '2 hours'."),
    click.option("--daily", metavar="TIME", help="Each day: 02:30, 9am."),
    click.option("--weekly", metavar="DAYS_TIME", help="On these days: 'mon,thu 18:30'."),
    click.option("--cron", metavar="EXPRESSION", help="By five cron fields: '30 2 * * mon-fri'."),
    click.option("--zone", metavar="NAME", help="The time zone, such as Europe/Berlin.  [default: yours]"),
    click.option("--subject", metavar="NAME", help="On each message to remit.trigger.<user>.NAME."),
    click.option("--webhook", is_flag=True, help="On each signed POST. Prints its secret, once."),
    click.option(
        "--signature",
        type=click.Choice(["standard", "github", "stripe", "slack"], case_sensitive=False),
        help="With --webhook: how the sender signs.  [default: standard]",
    ),
    click.option("--secret-env", metavar="NAME", help="With --webhook: the variable that holds the sender's secret."),
    click.option("--after-mission", metavar="ID", help="When this mission of yours ends."),
    click.option("--after-agent", metavar="NAME", help="When a mission of yours with this agent ends."),
    click.option("--after-schedule", metavar="ID", help="When a run of this schedule ends."),
    click.option("--states", metavar="LIST", help="With --after-...: the ends that count.  [default: completed]"),
    click.option(
        "--overlap",
        type=click.Choice(["skip", "queue", "allow"], case_sensitive=False),
        help="If the last run has not ended.  [default: skip for times, queue for triggers]",
    ),
    click.option(
        "--missed",
        type=click.Choice(["skip", "once", "all"], case_sensitive=False),
        help="Which times to make up for after downtime.  [default: once]",
    ),
    click.option("--title", metavar="TEXT", help="The title of each run."),
    click.option(
        "--input", "pairs", metavar="NAME=VALUE", multiple=True, help="An input, as the agent's schema reads it."
    ),
    click.option("--tokens", type=click.IntRange(min=1), metavar="N", help="A run uses at most this many tokens."),
    click.option("--cost", type=Amount(10**9), metavar="AMOUNT", help="A run spends at most this much money."),
    click.option("--seconds", type=Amount(10**8), metavar="N", help="A run ends within this time."),
    click.option(
        "--steps", type=click.IntRange(min=1), metavar="N", help="At most this many model calls in each task."
    ),
)


def _definition_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_DEFINITION_OPTIONS):
        command = option(command)
    return command


@click.group()
def schedule() -> None:
    """Run missions at set times, or on a trigger."""


@schedule.command()
@click.argument("id")
@click.argument("agent")
@click.argument("objective", nargs=-1, required=True)
@_definition_options
@client_command
def add(invocation: Invocation, objective: tuple[str, ...], pairs: tuple[str, ...], **given: Any) -> None:
    """Add a schedule, and show its next three runs."""
    given, limits = _read_options(given)
    more = {"objective": " ".join(objective), "inputs": inputs.gather_inputs(pairs, ()), "limits": limits or None}

    async def send(client: NatsClient) -> AddedScheduleReply:
        return await client.schedule_add(**await inputs.fit_to_agent(client, given | more))

    if found := _request(invocation, send):
        _show(found, found.get("secret", ""))


@schedule.command()
@click.argument("id")
@click.option("--agent", metavar="NAME", help="The agent of each run.")
@click.option("--objective", metavar="TEXT", help="What each run is asked.")
@_definition_options
@click.option(
    "--clear",
    type=click.Choice(["title", "inputs", "limits"], case_sensitive=False),
    multiple=True,
    help="Remove the title, all inputs or all limits.",
)
@client_command
def edit(invocation: Invocation, pairs: tuple[str, ...], clear: tuple[str, ...], **given: Any) -> None:
    """Change a schedule. What you leave out stays, whatever the default, and so do its id and its runs."""
    given, limits = _read_options(given)
    if not (pairs or clear or limits or any(v not in (None, False) for name, v in given.items() if name != "id")):
        raise click.UsageError("say what to change, as in --daily 9am or --objective TEXT")
    typed, key = inputs.gather_inputs(pairs, ()), secrets.token_hex(8)

    async def send(client: NatsClient) -> AddedScheduleReply:
        old = await client.schedule_get(id=given["id"])
        fitted = await inputs.fit_to_agent(client, {"agent": given["agent"] or old["agent"], "inputs": typed})
        for name, added in (("inputs", fitted["inputs"]), ("limits", limits)):
            if added or name in clear:
                given[name] = {**({} if name in clear else old.get(name) or {}), **(added or {})}
        if "title" in clear:
            given["title"] = given["title"] or ""
        return await client.schedule_edit(**given, key=key)

    if found := _request(invocation, send):
        _show(found, found.get("secret", ""))


def _read_options(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a definition's options into the request's fields and its limits."""
    fields = {name: value for name, value in given.items() if name not in _LIMITS}
    if (variable := fields.pop("secret_env")) is not None:
        if not (secret := os.environ.get(variable.strip())):
            raise click.UsageError("--secret-env takes the name of a variable that is set")
        fields["secret"] = secret
    elif fields["signature"] in ("stripe", "slack"):
        raise click.UsageError(f"add --secret-env, with the signing secret that {fields['signature'].title()} shows")
    if fields["states"] is not None:
        fields["states"] = fields["states"].lower().replace("cancelled", "canceled").replace(",", " ").split()
    return fields, {name: given[name] for name in _LIMITS if given[name] is not None}


@schedule.command()
@_owner_option
@limit_option(None)
@client_command
def ls(invocation: Invocation, owner: str | None, limit: int | None) -> None:
    """List your schedules."""

    async def work(client: NatsClient) -> list[BriefScheduleReply]:
        pages = client.schedule_list.pages(limit, owner=owner)
        return [each async for page in pages for each in page["schedules"]]

    found = with_client(invocation, work)
    if invocation.json:
        print(as_json({"schedules": found}))
    elif not found:
        output.say(("There are no schedules.", "dim"), stderr=True)
    else:
        rows = (
            [s["schedule"], s["agent"], _state(s), s["last"] or "", "".join(map(_time, s["next"][:1])), _when(s)]
            for s in found
        )
        output.table(["ID", "AGENT", "STATE", "LAST", "NEXT", "WHEN"], rows)


@schedule.command()
@click.argument("id")
@_owner_option
@client_command
def show(invocation: Invocation, id: str, owner: str | None) -> None:
    """Show a schedule, with its runs, skips and changes."""
    if found := _request(invocation, lambda client: client.schedule_get(id=id, owner=owner)):
        _show(found)


@schedule.command()
@click.argument("id")
@client_command
def pause(invocation: Invocation, id: str) -> None:
    """Start no more runs. Those under way go on."""
    if found := _request(invocation, lambda client: client.schedule_pause(id=id)):
        _say_state(found, found["next"])


@schedule.command()
@click.argument("id")
@client_command
def resume(invocation: Invocation, id: str) -> None:
    """Go on from the next time or trigger."""
    if found := _request(invocation, lambda client: client.schedule_resume(id=id)):
        _say_state(found, found["next"])


@schedule.command()
@click.argument("id")
@client_command
def run(invocation: Invocation, id: str) -> None:
    """Run it now, or as soon as its overlap rule allows."""
    key = secrets.token_hex(8)
    if found := _request(invocation, lambda client: client.schedule_run(id=id, key=key)):
        output.say("Queued. Follow it with:\n  ", output.line(invocation.command("follow", found["mission"]), "bold"))


@schedule.command()
@click.argument("id")
@client_command
def rm(invocation: Invocation, id: str) -> None:
    """Delete a schedule and its key. Its missions stay."""
    if found := _request(invocation, lambda client: client.schedule_remove(id=id)):
        _say_state(found, [])


def _show(found: ScheduleReply, secret: str = "") -> None:
    output.facts(
        {
            "Schedule": found["schedule"],
            "State": _state(found),
            "Agent": found["agent"],
            "Title": found["title"],
            "Objective": found["objective"],
            "Inputs": as_json(found["inputs"]) if found["inputs"] else "",
            "Limits": as_json(found["limits"]) if found["limits"] else "",
            "When": _when(found),
            "Rules": f"overlap: {found['overlap']}, missed: {found['missed']}",
            "Next": "; ".join(map(_time, found["next"])),
            "Secret": secret,
        }
    )
    if secret:
        output.say("Keep the secret: it is not shown again.", stderr=True)
    if found["history"]:
        print()
        output.table(["DUE", "OUTCOME", "MISSION"], map(_row, found["history"]))
    if found["changes"]:
        print()
        rows = ([_time(c["at"]), f["field"], f["before"], f["after"]] for c in found["changes"] for f in c["fields"])
        output.table(["CHANGED", "FIELD", "FROM", "TO"], rows)


def _say_state(found: ScheduleReply | RemovedScheduleReply, times: list[str]) -> None:
    following = f" Next: {_time(times[0])}." if times else ""
    output.say(output.line(f"Schedule {found['schedule']} is {found['state']}.{following}"))


def _request(invocation: Invocation, send: Callable[[NatsClient], Awaitable[ReplyT]]) -> ReplyT | None:
    """Send one request and return its reply. With --json, print the reply and return None."""

    async def work(client: NatsClient) -> ReplyT:
        reply = await send(client)
        if client.broker == "own" and reply["state"] == "active":
            output.say("Schedules run only while `remit up` or `remit serve` does.", stderr=True)
        return reply

    return ask(invocation, work)


def _state(found: BriefScheduleReply) -> Text:
    if found["paused_by"] == "failures":
        return output.line(f"paused after {found['failures']} failures", "red")
    return output.line(found["state"], "yellow" if found["paused_by"] else "")


def _row(entry: ScheduleRunReply) -> list[str]:
    outcome = entry["outcome"] + (f" ({entry['reason']})" if entry["reason"] else "")
    more = f"and the next {entry['count'] - 1:,}" if entry["count"] > 1 else ""
    return [_time(entry["at"]), outcome, entry["mission"] or more]


def _time(moment: str) -> str:
    return f"{datetime.fromisoformat(moment):%a %Y-%m-%d %H:%M:%S %z}"


def _when(found: BriefScheduleReply) -> str:
    match trigger := found["trigger"]:
        case {"at": at}:
            return f"once, {_time(at)}"
        case {"seconds": seconds}:
            return next(f"every {seconds // size}{unit}" for unit, size in _UNITS if seconds % size == 0)
        case {"expression": expression}:
            return f"cron {expression} in {found['zone']}"
        case {"subject": subject}:
            return f"on a message to {subject}"
        case {"path": path, "signature": signature}:
            return f"on POST {path}" + f", signed by {signature}" * (signature != "standard")
        case _:
            kind = next(key for key in ("mission", "agent", "schedule") if key in trigger)
            return f"after {kind} {trigger.get(kind)} ends as {' or '.join(trigger.get('states', ()))}"
