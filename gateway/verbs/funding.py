"""The verb `funding`."""

from ...actors.funding import own_room
from ...api.common import MissionRequest
from ...api.funding import FundingReply, FundingVerbs
from ...events.values import MILLIONTHS, TopUp
from .binding import handles
from .caller import Caller


@handles(FundingVerbs.funding)
async def funding(caller: Caller, request: MissionRequest) -> FundingReply:
    await caller.mission(id := caller.readable(request))
    roster, root = caller.roster, await caller.mission_service.load(id)
    room = await own_room(caller.deployment, root) if root else TopUp()
    funders = [
        roster.actor(each).name or each for each in roster.everyone or [id.user] if roster.may_fund(each, id.user)
    ]
    return {
        "yours": roster.may_fund(caller.id, id.user),
        "funders": sorted(funders),
        "room": {"tokens": room.tokens, "cost": room.cost / MILLIONTHS, "steps": room.steps},
    }
