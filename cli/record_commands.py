"""`remit records`. Each command imports what it needs when it runs, to keep --help quick."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from .invocation import Invocation
from .options import client, limit_option


def _pairs(_: click.Context, __: click.Parameter, words: Sequence[str]) -> dict[str, Any]:
    """Values stay text, which the module's schema reads. A list may also be written as JSON."""
    from ..base.errors import RemitError
    from ..base.json import parse_json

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


def _finding(command: Callable[..., Any]) -> Callable[..., Any]:
    filters = {"until": "Below this value, or before this date.", "since": "From this value or date on."}
    command = limit_option(50)(client(command))
    command = click.option("--sort", metavar="FIELD", help="-FIELD reverses it.  [default: created]")(command)
    for name, text in (filters | {"where": "With this value."}).items():
        command = click.option(f"--{name}", metavar="FIELD=VALUE", multiple=True, callback=_pairs, help=text)(command)
    return command


_values = click.argument("values", metavar="FIELD=VALUE...", nargs=-1, required=True, callback=_pairs)


@click.group()
def records() -> None:
    """Read and edit your to-dos, notes and other records."""


@records.command()
@client
def modules(invocation: Invocation) -> None:
    """List the modules and their fields."""
    from . import record_view

    record_view.modules(invocation)


@records.command("list")
@click.argument("module")
@_finding
def list_(invocation: Invocation, limit: int, **fields: Any) -> None:
    """List a module's records."""
    from . import record_view

    record_view.find(invocation, "record_list", limit, fields)


@records.command()
@click.argument("module")
@click.argument("words", nargs=-1, required=True)
@_finding
def search(invocation: Invocation, words: tuple[str, ...], limit: int, **fields: Any) -> None:
    """List the records that hold all these words."""
    from . import record_view

    record_view.find(invocation, "record_search", limit, fields | {"query": " ".join(words)})


@records.command()
@click.argument("record")
@client
def get(invocation: Invocation, record: str) -> None:
    """Show a record, named as MODULE/ID."""
    from . import record_view

    record_view.get(invocation, record)


@records.command()
@click.argument("module")
@_values
@click.option("--id", metavar="ID", help="The record's id.  [default: a random one]")
@client
def create(invocation: Invocation, **fields: Any) -> None:
    """Add a record."""
    from . import record_view

    record_view.write(invocation, "create", fields)


@records.command()
@click.argument("record")
@_values
@client
def update(invocation: Invocation, **fields: Any) -> None:
    """Change fields of a record."""
    from . import record_view

    record_view.write(invocation, "update", fields)


@records.command()
@click.argument("record")
@client
def delete(invocation: Invocation, **fields: Any) -> None:
    """Delete a record. Its history stays."""
    from . import record_view

    record_view.write(invocation, "delete", fields)


COMMANDS: list[click.Command] = [records]
