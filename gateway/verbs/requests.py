"""What each verb takes. The field names here are the API's keys."""

import codecs
import re
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct

from ...base.errors import RemitError
from ...base.json import Json, parse_json
from ...base.validation import MismatchError, build, conform
from ...events.ids import ROOT
from ...events.values import MILLIONTHS, State, TopUp

MAX_WAIT_SECONDS = 3600

Name = Annotated[str, Meta(max_length=1000)]
Limit = Annotated[int, Meta(ge=1, le=1000)]
Group = Literal["day", "user", "agent", "model"]
Offset = Annotated[int, Meta(ge=0)]
CommandKey = Annotated[str, Meta(min_length=1, max_length=128)]
"""The caller's name for one command. Sent again with the same key, the command has no further effect."""

_VERBATIM = ("text", "feedback", "objective", "title")


class Request(Struct, frozen=True, kw_only=True):
    owner: Name | None = None


class OnMission(Request, frozen=True, kw_only=True):
    id: Name


class Paged(Request, frozen=True, kw_only=True):
    limit: Limit = 50
    after: Name | None = None
    offset: Offset | None = None


class Get(OnMission, frozen=True, kw_only=True):
    wait: Annotated[float, Meta(ge=0, le=MAX_WAIT_SECONDS)] = 0
    offset: Offset | None = None


class List(Paged, frozen=True, kw_only=True):
    state: State | None = None
    agent: Name | None = None


class Cancel(OnMission, frozen=True, kw_only=True):
    task: Name = ROOT


class Reject(OnMission, frozen=True, kw_only=True):
    proposal: Name | None = None
    proposals: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=1000)] | None = None
    feedback: str = ""

    def named(self) -> tuple[str, ...]:
        if (self.proposal is None) == (self.proposals is None):
            raise RemitError("bad_request", "give either 'proposal' or 'proposals'")
        return self.proposals or (self.proposal or "",)


class Approve(Reject, frozen=True, kw_only=True):
    arguments: Json | None = None


class Answer(OnMission, frozen=True, kw_only=True):
    text: str
    question: Name


class Fund(OnMission, frozen=True, kw_only=True):
    tokens: Annotated[int, Meta(ge=0, le=10**12)] = 0
    cost: Annotated[float, Meta(ge=0, le=10**9)] = 0
    steps: Annotated[int, Meta(ge=0, le=100_000)] = 0
    key: CommandKey | None = None

    def amount(self) -> TopUp:
        return TopUp(self.tokens, round(self.cost * MILLIONTHS), self.steps)


class Log(Paged, frozen=True, kw_only=True):
    id: Name
    limit: Limit = 100


class Report(Paged, frozen=True, kw_only=True):
    user: Name | None = None
    agent: Name | None = None
    since: str | float | None = None
    until: str | float | None = None


class Audit(Report, frozen=True, kw_only=True):
    limit: Limit = 100
    actor: Name | None = None
    tool: Name | None = None
    mission: Name | None = None
    type: Name | None = None


class Usage(Report, frozen=True, kw_only=True):
    limit: Limit = 1000
    by: Annotated[tuple[Group, ...], Meta(min_length=1)] = ("day", "user", "agent", "model")
    model: Name | None = None


class Provenance(OnMission, frozen=True, kw_only=True):
    task: Name = ROOT
    offset: Offset | None = None


class Agents(Paged, frozen=True, kw_only=True):
    limit: Limit = 1000
    skill: Name = ""
    name: Name | None = None
    mcp: bool = False


class Step(OnMission, frozen=True, kw_only=True):
    step: Annotated[int, Meta(ge=1)]
    task: Name = ROOT
    offset: Offset = 0


class File(OnMission, frozen=True, kw_only=True):
    name: Name
    offset: Offset = 0


class Export(OnMission, frozen=True, kw_only=True):
    content: bool = False
    offset: Offset = 0


R = TypeVar("R", bound=Request)


def read_request(body: bytes, kind: type[R]) -> R:
    given = parse_json(body.removeprefix(codecs.BOM_UTF8).strip() or b"{}", "the request")
    if not isinstance(given, dict):
        raise RemitError("bad_request", "the request must be a JSON object")
    try:
        return build(conform({key: _tidied(key, value) for key, value in given.items()}, kind), kind)
    except MismatchError as error:
        raise RemitError("bad_request", str(error)) from None


def _tidied(key: str, value: Any) -> Any:
    if not isinstance(value, str) or key in _VERBATIM:
        return value
    value = value.strip()
    if key in ("state", "type"):
        value = re.sub(r"[ -]", "_", value.lower()).replace("cancelled", "canceled")
    elif key in ("task", "proposal", "question"):
        value = value.lower()
    elif key in ("by", "proposals"):
        value = value.replace(",", " ").split()
    return value or None
