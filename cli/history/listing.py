"""Fetching every page of a list, and printing it as a table or as JSON."""

from collections.abc import Callable

from rich.text import Text

from ...base.json import Json
from ...client.over_nats import NatsClient
from ..invocation import Invocation
from ..runtime.session import with_client
from ..terminal import output
from ..terminal.sanitize import as_json

DETAIL_CHARS = 300


def print_list(
    invocation: Invocation,
    verb: str,
    key: str,
    limit: int | None,
    filters: Json,
    row: Callable[[Json], dict[str, str | Text]],
) -> None:
    """Print a verb's items as JSON, or as a table with the columns that `row` gives."""
    items, after = fetch_all(invocation, verb, key, limit, filters, dict if invocation.json else row)
    if invocation.json:
        print(as_json({key: items, "next": after}))
    elif not items:
        output.say((f"No {key}.", "dim"), stderr=True)
    else:
        output.table([*items[0]], ([*item.values()] for item in items))
        if after:
            output.say((output.MORE_HINT, "dim"), stderr=True)


def fetch_all(
    invocation: Invocation, verb: str, key: str, limit: int | None, filters: Json, kept: Callable[[Json], Json]
) -> tuple[list[Json], str | None]:
    """Fetch up to `limit` items, each passed through `kept`. Returns them and the cursor of the next page."""

    async def fetch(client: NatsClient) -> tuple[list[Json], str | None]:
        items: list[Json] = []
        after = None
        async for page in client.pages(verb, key, limit, **filters):
            items += map(kept, page[key])
            after = page["next"]
        return items, after

    return with_client(invocation, fetch)
