"""The verbs by which people decide proposals and answer questions."""

from typing import Annotated, Literal, NotRequired

from msgspec import Meta
from typing_extensions import TypedDict

from ..base.json import Json
from .common import ActorReply, MissionRequest, Name, PageRequest
from .mission_replies import Mission, ProposalReply, QuestionReply, RestrictedMission
from .verb import Verb, VerbGroup


class RejectRequest(MissionRequest, frozen=True):
    """Names either one `proposal` or several `proposals`. `feedback` reaches the model."""

    proposal: Name | None = None
    proposals: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=1000)] | None = None
    feedback: str = ""


class ApproveRequest(RejectRequest, frozen=True, kw_only=True):
    """Names either one `proposal` or several `proposals`. `arguments` replace those of one proposal."""

    arguments: Json | None = None


class AnswerRequest(MissionRequest, frozen=True):
    """`question` is the id of the question that was shown."""

    text: str
    question: Name


class DecisionRequest(MissionRequest, frozen=True):
    """`item` is the id of a proposal or a question."""

    item: Name


class AnswerReply(TypedDict):
    """The answer that a question got, from whom and when."""

    by: ActorReply
    at: str
    text: str


class DecisionReply(TypedDict):
    """How a proposal or a question stands. A proposal has `proposal` and `parameters`, a question may have `answer`."""

    open: bool
    proposal: NotRequired[ProposalReply]
    parameters: NotRequired[Json | None]
    """The JSON Schema that edited arguments must fit."""
    answer: NotRequired[AnswerReply]


class InboxPlace(TypedDict):
    """The mission that an item of the inbox belongs to, and the item's cursor."""

    mission: str
    owner: str
    about: NotRequired[str]
    """The mission's title, or else the start of its objective. Only for a caller who may read the mission."""
    cursor: str


class InboxProposal(ProposalReply, InboxPlace):
    """A pending proposal in an inbox."""

    type: Literal["proposal"]


class InboxQuestion(QuestionReply, InboxPlace):
    """An open question in an inbox."""

    type: Literal["question"]


class InboxPage(TypedDict):
    """What waits for a person, oldest mission first."""

    items: list[InboxProposal | InboxQuestion]
    next: str | None


class DecisionVerbs(VerbGroup):
    """Finding and settling what waits for a person."""

    inbox = Verb(
        PageRequest,
        InboxPage,
        "List what the caller may decide, and all that waits in their own missions.",
        paged="items",
    )
    decision = Verb(
        DecisionRequest,
        DecisionReply,
        "Show how a proposal or a question stands, and who decided it.",
        errors=("not_found",),
    )
    approve = Verb(
        ApproveRequest,
        Mission,
        "Approve proposals.",
        errors=("not_found", "conflict", "bad_arguments"),
        variant=RestrictedMission,
    )
    reject = Verb(
        RejectRequest, Mission, "Reject proposals.", errors=("not_found", "conflict"), variant=RestrictedMission
    )
    answer = Verb(
        AnswerRequest, Mission, "Answer a question.", errors=("not_found", "conflict"), variant=RestrictedMission
    )
