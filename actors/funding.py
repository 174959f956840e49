"""What an owner may add to a mission's budget without the right `funds`."""

from ..base.errors import RemitError
from ..broker.deployment import Deployment
from ..events.task import Task
from ..events.values import MILLIONTHS, TopUp


async def own_room(deployment: Deployment, root: Task) -> TopUp:
    """How far the mission's limits are below its agent's. Its owner could have asked for that much at the start."""
    if (card := await deployment.directory.card(root.agent)) is None:
        return TopUp()
    has, most = root.limits, card.limits
    cost = 0 if has.cost is None else 10**9 * MILLIONTHS if most.cost is None else most.cost - has.cost
    return TopUp(max(most.tokens - has.tokens, 0), max(cost, 0), max(most.steps - has.steps, 0))


async def check_own_room(deployment: Deployment, root: Task, by: TopUp) -> None:
    """Raise `forbidden` if the top-up would take the mission above its agent's limits."""
    room, user = await own_room(deployment, root), root.id.user
    if by.tokens > room.tokens or by.cost > room.cost or by.steps > room.steps:
        most = f"{room.tokens} tokens, {room.cost / MILLIONTHS:g} in cost and {room.steps} steps"
        lacks = f"{user} lacks the right 'funds' for the missions of {user}"
        raise RemitError("forbidden", f"{lacks}; without it, a retry adds at most {most}, up to the agent's limits")
