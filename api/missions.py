"""The verbs that start, read, cancel and fund missions."""

from typing import Annotated, Any, NotRequired, TypedDict

from msgspec import Meta, Struct

from ..base.json import Json
from .common import (
    ROOT_TASK,
    CommandKey,
    ErrorReply,
    Limit,
    MissionRequest,
    MissionState,
    Name,
    Offset,
    PageRequest,
    RequestedLimits,
)
from .mission_replies import EventPage, Mission, RestrictedMission
from .verb import Verb, VerbGroup

MAX_WAIT_SECONDS = 3600


class RequestedScope(TypedDict, total=False):
    """Narrows what one mission may use. A key that is left out narrows nothing."""

    agents: tuple[str, ...] | None
    tools: tuple[str, ...] | None
    scopes: tuple[str, ...] | None
    read_only: bool


class SubmitRequest(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A new mission, for an `agent` or a `skill`. With an `id`, it is safe to repeat."""

    # Intake reads the body itself, as it does a published one, so that an unusable one makes a rejected mission.
    objective: str
    id: str | None = None
    agent: str | None = None
    title: str | None = None
    inputs: Any = None
    limits: RequestedLimits | None = None
    conversation: str | None = None
    skill: str | None = None
    scope: RequestedScope | None = None
    read_only: bool | None = None
    untrusted: bool = False
    via: Annotated[tuple[str, ...], Meta(max_length=200)] = ()
    private: dict[str, Any] | None = None


class GetRequest(MissionRequest, frozen=True, kw_only=True):
    """With `wait`, the reply is held for up to that many seconds, until the mission ends or needs a person."""

    wait: Annotated[float, Meta(ge=0, le=MAX_WAIT_SECONDS)] = 0
    offset: Offset | None = None


class ListRequest(PageRequest, frozen=True, kw_only=True):
    """Which of one user's missions to list."""

    state: MissionState | None = None
    agent: Name | None = None
    conversation: Name | None = None


class CancelRequest(MissionRequest, frozen=True, kw_only=True):
    """The task to cancel, with all tasks below it."""

    task: Name = ROOT_TASK


class FundRequest(MissionRequest, frozen=True, kw_only=True):
    """What to add to a mission's budget."""

    tokens: Annotated[int, Meta(ge=0, le=10**12)] = 0
    cost: Annotated[float, Meta(ge=0, le=10**9)] = 0
    steps: Annotated[int, Meta(ge=0, le=100_000)] = 0
    key: CommandKey | None = None


class LogRequest(MissionRequest, frozen=True, kw_only=True):
    """One page of a mission's events."""

    limit: Limit = 100
    after: Name | None = None
    offset: Offset | None = None


class StepRequest(MissionRequest, frozen=True, kw_only=True):
    """One step of a task, counted from 1."""

    step: Annotated[int, Meta(ge=1)]
    task: Name = ROOT_TASK
    offset: Offset = 0


class FileRequest(MissionRequest, frozen=True, kw_only=True):
    """An artifact or an input file, by its name."""

    name: Name
    offset: Offset = 0


class ExportRequest(MissionRequest, frozen=True, kw_only=True):
    """With `content`, the export can be read as well as verified."""

    content: bool = False
    offset: Offset = 0


class MissionPage(TypedDict):
    """Missions, newest first."""

    missions: list[Mission]
    next: str | None


class StepReply(TypedDict):
    """What the model was sent in one step. It has `model`, `provider` and `finish` if it replied, or else `error`."""

    task: str
    step: int
    agent: str
    version: str
    prompt: Json
    reply: Json | None
    usage: Json | None
    model: NotRequired[str]
    provider: NotRequired[str]
    finish: NotRequired[str]
    error: NotRequired[ErrorReply]


class MissionVerbs(VerbGroup):
    """Starting, reading, canceling and funding missions."""

    submit = Verb(
        SubmitRequest,
        Mission,
        "Start a mission.",
        errors=("conflict", "not_found", "unknown_agent", "unknown_skill", "bad_inputs", "hop_limit", "cycle"),
    )
    get = Verb(GetRequest, Mission, "Show a mission.", errors=("not_found",), variant=RestrictedMission)
    list = Verb(ListRequest, MissionPage, "List a user's missions.", paged="missions")
    cancel = Verb(CancelRequest, Mission, "Cancel a mission, or one of its tasks.", errors=("not_found", "conflict"))
    top_up = Verb(
        FundRequest,
        Mission,
        "Add to the budget of a mission that waits for it.",
        errors=("not_found", "conflict"),
        keyed=True,
        variant=RestrictedMission,
    )
    retry = Verb(
        FundRequest,
        Mission,
        "Let a failed mission go on from its last good step.",
        errors=("not_found", "conflict"),
        keyed=True,
        variant=RestrictedMission,
    )
    log = Verb(LogRequest, EventPage, "List a mission's events.", errors=("not_found",), paged="events")
    step = Verb(
        StepRequest,
        StepReply,
        "Show exactly what a model was sent in one step, and what it replied.",
        errors=("not_found", "conflict"),
        in_chunks=True,
    )
    file = Verb(FileRequest, bytes, "Download a file of a mission.", errors=("not_found", "conflict"), in_chunks=True)
    export = Verb(
        ExportRequest, bytes, "Export a mission as signed evidence.", errors=("not_found", "conflict"), in_chunks=True
    )
