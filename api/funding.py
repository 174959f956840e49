"""The verb that says who may add to a mission's budget."""

from typing import TypedDict

from .common import MissionRequest
from .verb import Verb, VerbGroup


class RoomReply(TypedDict):
    """How far a mission's limits are below its agent's."""

    tokens: int
    cost: float
    steps: int


class FundingReply(TypedDict):
    """`funders` may add any amount, and `yours` says that the caller is one. The owner may add `room` in a retry."""

    yours: bool
    funders: list[str]
    room: RoomReply


class FundingVerbs(VerbGroup):
    """Who may add to a budget."""

    funding = Verb(MissionRequest, FundingReply, "Show who may add to a mission's budget.", errors=("not_found",))
