"""The verbs by which people read and edit their own records."""

from typing import Any, Literal, NotRequired, TypedDict

from ..base.json import Json
from .common import ActorReply, CommandKey, Name, Offset, PageRequest, Request
from .verb import Verb, VerbGroup


class ModulesRequest(Request, frozen=True, kw_only=True):
    """Asks for every module that the caller may see."""

    offset: Offset | None = None


class RecordListRequest(PageRequest, frozen=True, kw_only=True):
    """Which records of a module to list. `where`, `since` and `until` each map fields to values."""

    module: Name
    where: Json | None = None
    since: Json | None = None
    until: Json | None = None
    sort: Name | None = None
    deleted: bool = False
    """Lists the deleted records instead, with their last values."""


class RecordSearchRequest(RecordListRequest, frozen=True, kw_only=True):
    """As for `record_list`, with the words to look for."""

    query: Name


class RecordCreateRequest(Request, frozen=True, kw_only=True):
    """A new record. Without `id`, one is generated."""

    module: Name
    values: Json
    id: Name | None = None
    key: CommandKey | None = None


class RecordRequest(Request, frozen=True, kw_only=True):
    """A request about one record, named as MODULE/ID."""

    record: Name


class RecordReadRequest(RecordRequest, frozen=True, kw_only=True):
    """The record to show, named as MODULE/ID."""

    offset: Offset | None = None


class RecordDeleteRequest(RecordRequest, frozen=True, kw_only=True):
    """`before` holds the values that the caller saw. If the record has others by now, nothing is written."""

    before: Json | None = None
    key: CommandKey | None = None


class RecordUpdateRequest(RecordDeleteRequest, frozen=True, kw_only=True):
    """The `values` to set. `before` holds those that the caller saw, and nothing is written over others."""

    values: Json


class ModuleFieldReply(TypedDict):
    """The type of one field of a module's records."""

    kind: str
    choices: list[str]
    many: bool
    nullable: bool
    required: bool
    default: Any


class ModuleReply(TypedDict):
    """A kind of record, such as `todo`."""

    name: str
    description: str
    fields: dict[str, ModuleFieldReply]


class ModulesReply(TypedDict):
    """The modules that the caller may see, by name."""

    modules: list[ModuleReply]


class RecordReply(TypedDict):
    """A record with its present values."""

    record: str
    values: Json
    created: str
    updated: str
    cursor: NotRequired[str]
    """Only in a page."""


class RecordListPage(TypedDict):
    """Records of one module. `damaged` names those that could not be read."""

    records: list[RecordReply]
    next: str | None
    damaged: NotRequired[list[str]]


class EditedRecordReply(TypedDict):
    """The record that was written, as MODULE/ID."""

    record: str


class EditApprovalReply(TypedDict):
    """The approval that let an agent make an edit."""

    by: ActorReply
    proposal: str
    time: str
    feedback: str
    edited: bool


_OnBehalf = TypedDict("_OnBehalf", {"for": str})


class PastValueReply(_OnBehalf):
    """A value that a field was given, with who set it and why."""

    value: Any
    edit: str
    time: str
    by: ActorReply
    device: str
    device_name: str | None
    """Of a zero-knowledge user's device. `device` is then its id in `device_list`."""
    mission: str | None
    task: str | None
    step: int | None
    undoes: list[str]
    journal: Literal["read", "absent", "erased", "removed", "damaged"] | None
    rationale: str | None
    approval: EditApprovalReply | None


class RecordHistoryReply(TypedDict):
    """Every value that each field has had. The first is the one that counts."""

    record: str
    deleted: bool
    fields: dict[str, list[PastValueReply]]


class RecordVerbs(VerbGroup):
    """A user's own records."""

    modules = Verb(ModulesRequest, ModulesReply, "List the kinds of record.")
    record_list = Verb(
        RecordListRequest, RecordListPage, "List a module's records.", errors=("not_found",), paged="records"
    )
    record_search = Verb(
        RecordSearchRequest, RecordListPage, "Search a module's records.", errors=("not_found",), paged="records"
    )
    record_get = Verb(RecordReadRequest, RecordReply, "Show a record.", errors=("not_found", "conflict"))
    record_create = Verb(
        RecordCreateRequest, EditedRecordReply, "Create a record.", errors=("not_found", "conflict"), keyed=True
    )
    record_update = Verb(
        RecordUpdateRequest,
        EditedRecordReply,
        "Change fields of a record.",
        errors=("not_found", "conflict"),
        keyed=True,
    )
    record_delete = Verb(
        RecordDeleteRequest, EditedRecordReply, "Delete a record.", errors=("not_found", "conflict"), keyed=True
    )
    record_history = Verb(
        RecordReadRequest,
        RecordHistoryReply,
        "Show who set each value of a record, and why.",
        errors=("not_found", "conflict"),
    )
