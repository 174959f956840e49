"""The verbs by which people see and change what agents remember of them."""

from typing import Annotated, TypedDict

from msgspec import Meta

from .common import CommandKey, Name, PageRequest, Request
from .verb import Verb, VerbGroup


class MemoryListRequest(PageRequest, frozen=True, kw_only=True):
    """With `agent`, only that agent's memories."""

    agent: Name | None = None


class MemoryForgetRequest(Request, frozen=True):
    """The memory to erase."""

    id: Name


class SeenNotes(TypedDict):
    """The notes as the caller last read them."""

    text: str


class MemoryNotesRequest(Request, frozen=True, kw_only=True):
    """With `text`, it replaces the notes, unless `before` is given and they have changed since."""

    agent: Name
    text: Annotated[str, Meta(max_length=4000)] | None = None
    before: SeenNotes | None = None
    key: CommandKey | None = None


class MemoryReply(TypedDict):
    """One thing that an agent remembers, and the mission that it comes from."""

    id: str
    agent: str
    text: str
    untrusted: bool
    mission: str
    about: list[str]
    created: str
    cursor: str


class MemoryPage(TypedDict):
    """Memories, the latest first."""

    memories: list[MemoryReply]
    next: str | None


class ForgottenReply(TypedDict):
    """The id of the memory that was erased."""

    forgotten: str


class NotesReply(TypedDict):
    """The caller's notes for one agent."""

    agent: str
    text: str


class MemoryVerbs(VerbGroup):
    """What agents remember of the caller, and the caller's notes for them."""

    memory_list = Verb(MemoryListRequest, MemoryPage, "List memories.", errors=("not_found",), paged="memories")
    memory_forget = Verb(MemoryForgetRequest, ForgottenReply, "Erase a memory.", errors=("not_found",))
    memory_notes = Verb(
        MemoryNotesRequest,
        NotesReply,
        "Read or replace the caller's notes for an agent.",
        errors=("not_found", "conflict"),
        keyed=True,
    )
