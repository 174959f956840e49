"""Records and their history in the terminal."""

import asyncio
from typing import Any

from rich.text import Text

from ..base.errors import RemitError
from ..base.json import Json
from ..events.edits import DELETED
from . import clocks, output
from .client import Client
from .invocation import Invocation
from .sanitize import as_json, inert
from .session import ask, with_client

_NO_JOURNAL = {
    "erased": "the mission was erased, and its rationale with it",
    "removed": "the mission was removed, and its rationale and approval with it",
    "damaged": "the mission's journal cannot be read",
    "absent": "the mission's journal is not on this broker",
}


def modules(invocation: Invocation) -> None:
    if found := ask(invocation, "modules"):
        rows = [(module["name"], ", ".join(map(_field, module["fields"].items()))) for module in found["modules"]]
        output.table(("MODULE", "FIELDS (* required)"), rows)


def find(invocation: Invocation, verb: str, limit: int, fields: Json) -> None:
    async def read(client: Client) -> list[Json]:
        while True:
            try:
                return [page async for page in client.pages(verb, "records", limit, **fields)]
            except RemitError as error:
                if error.code != "busy":
                    raise
            output.say(("Still opening your records; waiting.", "dim"), stderr=True)
            await asyncio.sleep(1)

    pages = with_client(invocation, read)
    records = [record for page in pages for record in page["records"]]
    damaged = pages[-1].get("damaged", [])
    if invocation.json:
        print(as_json({"records": records, "next": pages[-1]["next"]} | ({"damaged": damaged} if damaged else {})))
        return
    if damaged:
        output.say(
            output.line(f"Left out as damaged: {', '.join(damaged)}. `remit records get` says why."), stderr=True
        )
    if not records:
        output.say("No records.")
    else:
        output.table(("RECORD", "VALUES"), [(record["record"], _summary(record["values"])) for record in records])
        if pages[-1]["next"]:
            output.say(("There are more; --limit shows them.", "dim"), stderr=True)


def get(invocation: Invocation, record: str) -> None:
    if found := ask(invocation, "record_get", record=record):
        output.say(output.line(found["record"], "bold"))
        values = {name: _whole(value) for name, value in found["values"].items()}
        output.facts(values | {name: clocks.phrase(found[name]) for name in ("created", "updated")})


def write(invocation: Invocation, verb: str, fields: Json) -> None:
    if found := ask(invocation, f"record_{verb}", **fields):
        output.say(output.line(f"{verb.capitalize()}d {found['record']}"))


def why(invocation: Invocation, record: str, owner: str | None) -> None:
    if not (found := ask(invocation, "record_history", record=record, owner=owner)):
        return
    output.say(output.line(found["record"] + " (deleted)" * found["deleted"], "bold"))
    for name, (current, *earlier) in found["fields"].items():
        output.say(
            output.line("deleted" if name == DELETED else name, "bold"), " = ", output.line(as_json(current["value"]))
        )
        _print_cause(current, "  ")
        for lost in earlier:
            output.say(("  was ", "dim"), output.line(as_json(lost["value"])))
            _print_cause(lost, "    ")


def _print_cause(cause: Json, indent: str) -> None:
    act = "restored in an undo" if cause["undoes"] else "set"
    when = clocks.phrase(cause["time"])
    lines = [f"{act} by {output.actor(cause['by'])} for {cause['for']}, {when}, on device {cause['device']}"]
    if cause["mission"]:
        lines.append(", ".join(f"{key} {cause[key]}" for key in ("mission", "task", "step") if cause[key] is not None))
    if cause["rationale"]:
        lines.append(f"its reason: {cause['rationale']}")
    if approval := cause["approval"]:
        notes = " with edits" * approval["edited"] + (f": {approval['feedback']}" if approval["feedback"] else "")
        lines.append(f"approved by {output.actor(approval['by'])}{notes}")
    elif cause["journal"] == "read":
        lines.append("it needed no approval")
    if missing := _NO_JOURNAL.get(cause["journal"]):
        lines.append(missing)
    for text in lines:
        output.say(indent, output.line(text, "dim"))


def _field(named: tuple[str, Json]) -> str:
    name, field = named
    kind = "|".join(field["choices"]) or field["kind"]
    return f"{name}{'*' * field['required']} ({'list of ' * field['many']}{kind})"


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return value if isinstance(value, str) else "" if value is None else as_json(value)


def _whole(value: Any) -> Text:
    return Text(inert(_text(value)).replace("\n", "\n    "))


def _summary(values: Json) -> str:
    (_, first), *rest = values.items()
    return " · ".join([_text(first), *(f"{name}: {text}" for name, value in rest if (text := _text(value)))])
