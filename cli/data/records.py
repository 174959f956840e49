"""`remit records`: read and edit records."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any

import click
from rich.text import Text

from ...api.records import EditedRecordReply, ModuleFieldReply, RecordListPage
from ...base.errors import RemitError
from ...base.json import Json, parse_json
from ...client.over_nats import NatsClient
from .. import clocks
from ..invocation import Invocation
from ..options import client_command, limit_option
from ..runtime.session import ask, with_client
from ..terminal import output
from ..terminal.sanitize import as_json, inert


def _pairs(_: click.Context, __: click.Parameter, words: Sequence[str]) -> dict[str, Any]:
    """Parse FIELD=VALUE words.

    Values stay text, which the module's schema reads. A list may also be written as JSON.
    """
    values: dict[str, Any] = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not (equals and (name := name.strip())):
            raise click.UsageError(f"{word[:80]!r} is not FIELD=VALUE")
        if name in values:
            raise click.UsageError(f"{name[:80]!r} is given twice; write a list with commas")
        try:
            values[name] = parse_json(text, name) if text.startswith('["') else text
        except RemitError:
            values[name] = text
    return values


def _find_options(command: Callable[..., Any]) -> Callable[..., Any]:
    filters = {"until": "Below this value, or before this date.", "since": "From this value or date on."}
    command = limit_option(50)(client_command(command))
    command = click.option("--sort", metavar="FIELD", help="-FIELD reverses it.  [default: created]")(command)
    command = click.option("--deleted", is_flag=True, help="The deleted records instead.")(command)
    for name, text in (filters | {"where": "With this value."}).items():
        command = click.option(f"--{name}", metavar="FIELD=VALUE", multiple=True, callback=_pairs, help=text)(command)
    return command


_values = click.argument("values", metavar="FIELD=VALUE...", nargs=-1, required=True, callback=_pairs)


@click.group()
def records() -> None:
    """Read and edit your to-dos, notes and other records."""


@records.command()
@client_command
def modules(invocation: Invocation) -> None:
    """List the modules and their fields."""
    if found := ask(invocation, lambda client: client.modules()):
        rows = [(module["name"], ", ".join(map(_field, module["fields"].items()))) for module in found["modules"]]
        output.table(("MODULE", "FIELDS (* required)"), rows)


@records.command("list")
@click.argument("module")
@_find_options
def list_(invocation: Invocation, limit: int, **fields: Any) -> None:
    """List a module's records."""
    _find(invocation, lambda client: client.record_list.pages(limit, **fields))


@records.command()
@click.argument("module")
@click.argument("words", nargs=-1, required=True)
@_find_options
def search(invocation: Invocation, words: tuple[str, ...], limit: int, **fields: Any) -> None:
    """List the records that hold all these words."""
    _find(invocation, lambda client: client.record_search.pages(limit, **fields, query=" ".join(words)))


@records.command()
@click.argument("record")
@client_command
def get(invocation: Invocation, record: str) -> None:
    """Show a record, named as MODULE/ID."""
    if found := ask(invocation, lambda client: client.record_get(record=record)):
        output.say(output.line(found["record"], "bold"))
        values = {name: _whole(value) for name, value in found["values"].items()}
        output.facts(values | {name: clocks.phrase(found[name]) for name in ("created", "updated")})


@records.command()
@click.argument("module")
@_values
@click.option("--id", metavar="ID", help="The record's id.  [default: a random one]")
@client_command
def create(invocation: Invocation, **fields: Any) -> None:
    """Add a record."""
    _write(invocation, "Created", lambda client: client.record_create(**fields))


@records.command()
@click.argument("record")
@_values
@client_command
def update(invocation: Invocation, **fields: Any) -> None:
    """Change fields of a record."""
    _write(invocation, "Updated", lambda client: client.record_update(**fields))


@records.command()
@click.argument("record")
@client_command
def delete(invocation: Invocation, **fields: Any) -> None:
    """Delete a record. Its history stays."""
    _write(invocation, "Deleted", lambda client: client.record_delete(**fields))


def _find(invocation: Invocation, fetch: Callable[[NatsClient], AsyncIterator[RecordListPage]]) -> None:
    async def read(client: NatsClient) -> list[RecordListPage]:
        while True:
            try:
                return [page async for page in fetch(client)]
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


def _write(invocation: Invocation, done: str, send: Callable[[NatsClient], Awaitable[EditedRecordReply]]) -> None:
    if found := ask(invocation, send):
        output.say(output.line(f"{done} {found['record']}"))


def _field(named: tuple[str, ModuleFieldReply]) -> str:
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
