"""The `--format` option: events and spending as JSON lines or CSV, written a page at a time."""

import csv
import re
import sys
from collections.abc import Callable, Sequence

import click

from ...base.json import Json
from ...client.over_nats import NatsClient
from ..invocation import Invocation
from ..runtime.session import with_client
from ..terminal.sanitize import as_json, inert

_EVENT_COLUMNS = (
    *("time", "user", "mission", "task", "position", "type", "actor_kind", "actor_id", "actor_name", "agent", "hop"),
    *("tool", "trace_id", "fields", "content"),
)
_USAGE_COLUMNS = ("calls", "input_tokens", "output_tokens", "cached_tokens", "lost_tokens", "tokens", "cost")
_CELL_CHARS = 32_000
"""Excel holds 32,767 in a cell."""
# In many countries a spreadsheet splits at semicolons, so a cell can begin after one too.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])')


format_option = click.option(
    "--format", type=click.Choice(["jsonl", "csv"], case_sensitive=False), help="Export as JSON lines or CSV."
)


def export_events(invocation: Invocation, format: str, verb: str, limit: int | None, filters: Json) -> None:
    _export(invocation, format, verb, "events", limit, filters, _EVENT_COLUMNS, _flat_event)


def export_usage(invocation: Invocation, format: str, filters: Json) -> None:
    _export(invocation, format, "usage", "usage", None, filters, (*filters["by"], *_USAGE_COLUMNS), dict)


def csv_cell(value: object) -> object:
    """Return a number as it is, and anything else as one line of text that no spreadsheet takes for a formula."""
    if value is None or isinstance(value, int | float):
        return value
    text = inert(value if isinstance(value, str) else as_json(value)).replace("\n", "\\n").replace("\t", "\\t")
    text = _FORMULA.sub(r"\1'", text)
    return text if len(text) <= _CELL_CHARS else f"{text[:_CELL_CHARS]}[cut]"


def _flat_event(event: Json) -> Json:
    fields = {key: value for key, value in event.items() if key not in (*_EVENT_COLUMNS, "actor")}
    return event | {f"actor_{key}": value for key, value in event["actor"].items()} | {"fields": fields}


def _export(
    invocation: Invocation,
    format: str,
    verb: str,
    key: str,
    limit: int | None,
    filters: Json,
    columns: Sequence[str],
    flat: Callable[[Json], Json],
) -> None:
    table = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC)
    after, left, needs_header = None, limit, format == "csv"

    async def write(client: NatsClient) -> None:
        nonlocal after, left, needs_header  # A second attempt goes on where the first stopped.
        async for page in client.pages(verb, key, left, **filters, after=after):
            if needs_header:
                # Without the byte order mark, Excel does not read the file as UTF-8.
                print("\ufeff" + ",".join(columns), end="\r\n")
                needs_header = False
            for item in page[key]:
                after, left = item.pop("cursor"), left and left - 1
                if format == "csv":
                    row = flat(item)
                    table.writerow([csv_cell(row.get(column)) for column in columns])
                else:
                    print(as_json(item))

    with_client(invocation, write)
