"""Schedules in the terminal."""

from datetime import datetime

from rich.text import Text

from ..base.json import Json
from . import inputs, output
from .client import Client
from .invocation import Invocation
from .sanitize import as_json
from .session import with_client

_UNITS = (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1))


def show(invocation: Invocation, verb: str, fields: Json) -> None:
    if (found := _request(invocation, verb, fields)) is None:
        return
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
            "Secret": found.get("secret", ""),
        }
    )
    if "secret" in found:
        output.say("Keep the secret: it is not shown again.", stderr=True)
    if found["history"]:
        print()
        output.table(["DUE", "OUTCOME", "MISSION"], map(_row, found["history"]))


def act(invocation: Invocation, verb: str, fields: Json) -> None:
    if (found := _request(invocation, verb, fields)) is None:
        return
    if mission := found.get("mission"):
        output.say("Queued. Follow it with:\n  ", output.line(invocation.command("follow", mission), "bold"))
    else:
        following = f" Next: {_time(found['next'][0])}." if found.get("next") else ""
        output.say(output.line(f"Schedule {found['schedule']} is {found['state']}.{following}"))


def listing(invocation: Invocation, owner: str | None, limit: int | None) -> None:
    async def work(client: Client) -> list[Json]:
        pages = client.pages("schedule_list", "schedules", limit, owner=owner)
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


def _request(invocation: Invocation, verb: str, fields: Json) -> Json | None:
    """None once it is printed as JSON."""

    async def work(client: Client) -> Json:
        reply = await client.request(verb, **await inputs.fitted_through(client, fields))
        if client.broker == "own" and reply["state"] == "active":
            output.say("Schedules run only while `remit up` or `remit serve` does.", stderr=True)
        return reply

    reply = with_client(invocation, work)
    if not invocation.json:
        return reply
    print(as_json(reply))
    return None


def _state(found: Json) -> Text:
    if found["paused_by"] == "failures":
        return output.line(f"paused after {found['failures']} failures", "red")
    return output.line(found["state"], "yellow" if found["paused_by"] else "")


def _row(entry: Json) -> list[str]:
    outcome = entry["outcome"] + (f" ({entry['reason']})" if entry["reason"] else "")
    more = f"and the next {entry['count'] - 1:,}" if entry["count"] > 1 else ""
    return [_time(entry["at"]), outcome, entry["mission"] or more]


def _time(moment: str) -> str:
    return f"{datetime.fromisoformat(moment):%a %Y-%m-%d %H:%M:%S %z}"


def _when(found: Json) -> str:
    match trigger := found["trigger"]:
        case {"at": at}:
            return f"once, {_time(at)}"
        case {"seconds": seconds}:
            return next(f"every {seconds // size}{unit}" for unit, size in _UNITS if seconds % size == 0)
        case {"expression": expression}:
            return f"cron {expression} in {found['zone']}"
        case {"subject": subject}:
            return f"on a message to {subject}"
        case {"path": path}:
            return f"on POST {path}"
        case _:
            kind = next(key for key in ("mission", "agent", "schedule") if key in trigger)
            return f"after {kind} {trigger[kind]} ends as {' or '.join(trigger['states'])}"
