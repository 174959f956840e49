"""The verbs that erase a user's data, and hand them a copy of it."""

from typing import Annotated, NotRequired, TypedDict

from msgspec import Meta

from .common import Name, Offset, Request
from .verb import Verb, VerbGroup


class EraseRequest(Request, frozen=True, kw_only=True):
    """Either `id`, which is a mission's or a record's MODULE/ID, or `everything`."""

    id: Name | None = None
    everything: bool = False


class TakeoutRequest(Request, frozen=True, kw_only=True):
    """A page of records with their history; with `id`, that mission's files; with `blob` too, one file's bytes."""

    after: Annotated[int, Meta(ge=0, lt=2**63 - 1)] = 0
    id: Name | None = None
    blob: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")] | None = None
    offset: Offset = 0


class EraseReply(TypedDict):
    """The `mission` with its `forks`, the `record`, or the `user` with counts. Repeat the request until `done`."""

    done: bool
    mission: NotRequired[str]
    forks: NotRequired[list[str]]
    record: NotRequired[str]
    user: NotRequired[str]
    missions: NotRequired[int]
    records: NotRequired[int]
    schedules: NotRequired[int]


class ErasureVerbs(VerbGroup):
    """Erasing and taking out the caller's own data."""

    erase = Verb(
        EraseRequest,
        EraseReply,
        "Erase a mission, a record, or all of the caller's data.",
        errors=("not_found", "conflict"),
    )
    takeout = Verb(
        TakeoutRequest,
        bytes,
        "Download the caller's data that no other verb gives.",
        errors=("not_found", "conflict"),
        in_chunks=True,
    )
