"""The parts that many requests and replies share. In all of `api`, field names are the API's keys."""

from typing import Annotated, Literal, NotRequired, TypedDict

from msgspec import Meta, Struct

Name = Annotated[str, Meta(max_length=1000)]
Limit = Annotated[int, Meta(ge=1, le=1000)]
Offset = Annotated[int, Meta(ge=0)]
CommandKey = Annotated[str, Meta(min_length=1, max_length=128)]
"""The caller's name for one command. Sent again with the same key, the command has no further effect."""

MissionState = Literal[
    "submitted", "working", "input_required", "auth_required", "completed", "failed", "canceled", "rejected"
]

ROOT_TASK = "t1"


class Request(Struct, frozen=True, kw_only=True):
    """A request about the data of `owner`, who is the caller by default."""

    owner: Name | None = None


class MissionRequest(Request, frozen=True):
    """A request about one mission."""

    id: Name


class PageRequest(Request, frozen=True, kw_only=True):
    """A request for one page of a list. `after` is the `next` of the page before."""

    limit: Limit = 50
    after: Name | None = None
    offset: Offset | None = None


class RequestedLimits(TypedDict, total=False):
    """Lower limits for one mission. A value above the configured one gives the configured one."""

    hops: Annotated[int, Meta(ge=0)] | None
    tasks: Annotated[int, Meta(ge=1)] | None
    steps: Annotated[int, Meta(ge=1)] | None
    tokens: Annotated[int, Meta(ge=1)] | None
    cost: Annotated[float, Meta(gt=0, le=10**9)] | None
    seconds: Annotated[float, Meta(gt=0, le=10**8)] | None
    on_budget: Literal["fail", "wait"] | None


class LimitsReply(TypedDict):
    """What a task and everything below it may use."""

    hops: int
    tasks: int
    steps: int
    tokens: int
    cost: float | None
    seconds: float | None
    waits: bool


class ActorReply(TypedDict):
    """The person, agent or part of Remit that did something."""

    kind: Literal["user", "ai", "system"]
    id: str
    name: str


class ErrorReply(TypedDict):
    """Why something failed: a code for programs and a message for people."""

    code: str
    message: str


class FailureReply(TypedDict):
    """The whole reply to a request that failed."""

    error: ErrorReply


class EmptyReply(TypedDict):
    """The reply to a command that has nothing to report."""


class ChunkReply(TypedDict):
    """One piece of a long reply, in base64. Repeat the request with `next` as `offset` until it is null."""

    data: str
    offset: int
    next: int | None
    size: int
    sha256: str
    name: NotRequired[str]
    media_type: NotRequired[str]
