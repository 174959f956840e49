"""The verb `exposure`: whether a user's MCP clients were lately shown untrusted content.

The model that reads a result sits in the client, whose conversation outlives sessions and servers. So the mark is the
user's, and the broker keeps it.
"""

import time

from ...api.agents import AgentVerbs, ExposureReply, ExposureRequest
from ...base.errors import DamagedError, RemitError
from ...broker.stores.journal import JournalEntry, replay
from ...broker.stores.missions import read_mission
from ...config.mcp import DIRECT_AGENT
from ...events import types as e
from ...events.ids import NOTICES, TaskId, checked_id
from ...events.policy.addresses import addresses_given
from ...events.values import Value
from .binding import handles
from .caller import Caller

LASTS_SECONDS = 24 * 3600
_MISSIONS_SEARCHED = 50


class Shown(Value, tag="shown"):
    """The mark, stored in the metadata of a mission that holds untrusted content."""

    v: int
    at: float
    """When an MCP client last got some of it, in seconds since 1970."""


@handles(AgentVerbs.exposure)
async def exposure(caller: Caller, request: ExposureRequest) -> ExposureReply:
    if request.owner not in (None, caller.id):
        raise RemitError("forbidden", "only the user's own clients may ask or say what they were shown")
    metadata = caller.deployment.metadata
    if request.shown and await _holds_untrusted(caller, id := TaskId(caller.id, checked_id(request.shown, "shown"))):
        await metadata.put(id, "", Shown(1, time.time()))
    last = await metadata.latest(caller.id, Shown)
    untrusted = last is not None and time.time() < last.at + LASTS_SECONDS
    given = await _lately_given(caller) if untrusted and request.addresses else set[str]()
    return {"untrusted": untrusted, "given": sorted(given.intersection(request.addresses))}


async def _holds_untrusted(caller: Caller, id: TaskId) -> bool:
    if (key := await caller.deployment.keys.for_mission(id.user, id.mission)) is None:
        return False
    try:
        chains = await read_mission(caller.deployment.journal, id, key)
    except DamagedError:
        return True
    return any(_is_marked(id.relative(task), entries) for task, entries in chains.items() if task != NOTICES)


def _is_marked(id: TaskId, entries: list[JournalEntry]) -> bool:
    """Whether the task holds untrusted content.

    Of a direct call only the result counts, or the mark would renew itself.
    """
    if (task := replay(id, None, entries)) is None or task.agent != DIRECT_AGENT:
        return task is not None and task.untrusted
    return any(isinstance(event, e.CallFinished) and event.untrusted for entry in entries for event in entry.events)


async def _lately_given(caller: Caller) -> set[str]:
    """The addresses that tools lately returned to direct calls, or that agents retrieved and cited."""
    missions, _ = await caller.views.missions(caller.id, state="completed", limit=_MISSIONS_SEARCHED)
    results = [(each["agent"], each["result"]) for each in missions if each["result"]]
    cited = [source["url"] for _, result in results for source in result["citations"] if source["retrieved"]]
    return addresses_given([cited, [result["text"] for agent, result in results if agent == DIRECT_AGENT]])
