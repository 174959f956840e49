"""What lasts for a conversation: read-only, scope, limits and private context."""

import asyncio
import time

from msgspec import to_builtins
from msgspec.structs import replace

from ...base.errors import DamagedError, RemovedError
from ...broker.deployment import Deployment
from ...broker.stores.conversations import ARRIVAL_SECONDS, Conversations, Place
from ...events import types as e
from ...events.content import Terms
from ...events.ids import TaskId
from ...events.policy.rights import Scope, User
from ..decisions.builtin_tools import AskedLimits, narrowed
from .body import Body


def stated_in(body: Body) -> Terms:
    read_only = True if body.scope and body.scope.read_only else body.read_only
    scope = body.scope and replace(body.scope, read_only=False)
    return Terms(read_only, scope, to_builtins(body.limits or AskedLimits()), body.private)


def under(terms: Terms, start: e.TaskStarted, user: User) -> e.TaskStarted:
    """Return the start of a mission, with its rights and limits narrowed to these terms."""
    ceiling = narrowed(narrowed(narrowed((), user.scope), terms.scope), Scope(read_only=bool(terms.read_only)))
    stored = replace(terms, private=None) if start.conversation else None
    content = replace(start.content, ceiling=ceiling, terms=stored, private=terms.private or None)
    return replace(start, limits=AskedLimits(**terms.limits).within(start.limits), content=content)


async def join_conversation(deployment: Deployment, id: TaskId, start: e.TaskStarted, stated: Terms) -> Terms:
    """Gives the mission its place in its conversation. Returns the terms so far, with those that it states."""
    if await _start_of(deployment, id, Place(id.mission, 0)):
        return stated  # It is sent again. If its place was forgotten, a new one would make it the latest.
    conversations = Conversations(deployment.streams)
    await conversations.join(id, start.agent, start.conversation, states_terms=stated != Terms())
    async for place in conversations.before(id, start.agent, start.conversation):
        earlier = await _start_of(deployment, TaskId(id.user, place.mission), place)
        if earlier and (earlier.agent, earlier.conversation) == (start.agent, start.conversation):
            # A mission that is stored without terms shows in its ceiling whether it was read-only.
            terms = earlier.content.terms or Terms(Scope(read_only=True) in earlier.content.ceiling or None)
            return Terms(
                terms.read_only if stated.read_only is None else stated.read_only,
                terms.scope if stated.scope is None else stated.scope,
                terms.limits | stated.limits,
                earlier.content.private if stated.private is None else stated.private,
            )
    return stated


async def _start_of(deployment: Deployment, id: TaskId, place: Place) -> e.TaskStarted | None:
    """Return a mission's start, or None if it is gone or was rejected.

    One that is still being taken in is waited for if it states terms.
    """
    while True:
        try:
            key = await deployment.keys.for_mission(id.user, id.mission)
            entries = await deployment.journal.read(id, key) if key else []
        except (RemovedError, DamagedError):
            return None
        if entries:
            if any(isinstance(event, e.TaskEnded) and event.state == "rejected" for event in entries[0].events):
                return None
            return next((event for event in entries[0].events if isinstance(event, e.TaskStarted)), None)
        if not place.states_terms or time.time() > place.since + ARRIVAL_SECONDS:
            return None
        await asyncio.sleep(0.01)
