"""Fetching every page of a list, and printing it as a table or as JSON."""

from collections.abc import AsyncIterator, Callable
from typing import TypedDict, TypeVar

from rich.text import Text

from ...client.over_nats import NatsClient
from ..invocation import Invocation
from ..runtime.session import with_client
from ..terminal import output
from ..terminal.sanitize import as_json

DETAIL_CHARS = 300


class AnyPage(TypedDict):
    """What the replies of all paged verbs share."""

    next: str | None


PageT = TypeVar("PageT", bound=AnyPage)
ItemT = TypeVar("ItemT")
Pages = Callable[[NatsClient], AsyncIterator[PageT]]
Row = dict[str, str | Text]


def print_list(
    invocation: Invocation,
    key: str,
    pages: Pages[PageT],
    items_in: Callable[[PageT], list[ItemT]],
    row: Callable[[ItemT], Row],
) -> None:
    """Print the items of all pages as JSON under `key`, or as a table with the columns that `row` gives."""
    if invocation.json:
        items, after = fetch_all(invocation, pages, items_in)
        print(as_json({key: items, "next": after}))
        return
    rows, after = fetch_all(invocation, pages, lambda page: [*map(row, items_in(page))])
    if not rows:
        output.say((f"No {key}.", "dim"), stderr=True)
    else:
        output.table([*rows[0]], ([*each.values()] for each in rows))
        if after:
            output.say((output.MORE_HINT, "dim"), stderr=True)


def fetch_all(
    invocation: Invocation, pages: Pages[PageT], kept: Callable[[PageT], list[ItemT]]
) -> tuple[list[ItemT], str | None]:
    """Fetch the pages. Returns what is `kept` of them, and the cursor of the next page."""

    async def fetch(client: NatsClient) -> tuple[list[ItemT], str | None]:
        items: list[ItemT] = []
        after = None
        async for page in pages(client):
            items += kept(page)
            after = page["next"]
        return items, after

    return with_client(invocation, fetch)
