"""The tools of an agent with `memory = true`."""

from datetime import datetime, tzinfo
from typing import Annotated

from msgspec import Meta

from ...base.errors import RemitError
from ...base.json import Json
from ...base.zones import zone_of
from ...broker.deployment import Deployment
from ...broker.stores.records import Author
from ..base import Recorded, Tool, ToolFailedError, ToolInvocation
from ..builtin import BuiltinTool
from ..output import ToolOutput, to_output
from ..research.erasure_watcher import ErasureWatcher
from ..research.ranking.ranker import Ranker
from .names import GROUP, MEMORIES
from .store import Memory, keep, memory_id
from .view import current_view, notes_for

_Name = Annotated[str, Meta(pattern=r"\w", max_length=100)]


class _MemoryTool(BuiltinTool):
    async def run(self, arguments: Json, run: ToolInvocation) -> ToolOutput:
        try:
            return await super().run(arguments, run)
        except RemitError as error:
            raise ToolFailedError(error.message) from None


class MemoryTools:
    """The tools `remember`, `recall` and `read_notes`. Their docstrings are what the model is told."""

    def __init__(self, ranker: Ranker) -> None:
        self._ranker = ranker
        self._erasures = ErasureWatcher(lambda _: ranker.forget())
        remember = _MemoryTool(self.remember, GROUP, effect="idempotent")
        self.tools: list[Tool] = [remember, _MemoryTool(self.recall, GROUP), _MemoryTool(self.read_notes, GROUP)]
        for tool in self.tools:
            tool.is_part_of_agent = tool.is_memory = True

    async def remember(
        self,
        run: ToolInvocation,
        text: Annotated[str, Meta(pattern=r"\S", max_length=2000)],
        about: Annotated[list[_Name], Meta(max_length=10)] | None = None,
    ) -> str:
        """Keep one fact for your later missions with this user.

        Args:
            text: The fact, in words that make sense by themselves.
            about: The people or things that it concerns, by name.
        """
        recorded = _recorded(run)
        task, names = recorded.task, tuple(name.strip() for name in about or ())
        id = memory_id(task.id.mission, run.context.idempotency_key)
        author = Author(task.actor, task.id.mission, task.id.task, recorded.call.id)
        memory = Memory(id, task.agent, text.strip(), names, task.untrusted)
        await keep(recorded.deployment, task.id.user, MEMORIES, memory, author)
        return "Remembered."

    async def recall(
        self,
        run: ToolInvocation,
        query: Annotated[str, Meta(max_length=2000)] = "",
        about: Annotated[str, Meta(max_length=100)] = "",
        limit: Annotated[int, Meta(ge=1, le=20)] = 5,
    ) -> ToolOutput:
        """Find what you remember from missions with this user. Without a query, you get the latest.

        Args:
            about: Only what concerns the person or thing with this name.
        """
        recorded = _recorded(run)
        await self._erasures.watch(run)
        found = await self.find(recorded.deployment, recorded.task.id.user, recorded.task.agent, query, about, limit)
        user = (await recorded.deployment.directory.roster()).get(recorded.task.id.user)
        zone = zone_of(user.time_zone if user else "")
        text = to_output([_shown(memory, zone) for memory in found] or "Nothing that you remember matches.").text
        return ToolOutput(text, untrusted=any(memory.untrusted for memory in found))

    async def read_notes(self, run: ToolInvocation) -> str:
        """Read the notes that the user keeps for you. You were given them when this task began."""
        recorded = _recorded(run)
        self._ranker.embedder.warm()  # Each task begins here, so a local model loads while the task's model thinks.
        notes = await notes_for(recorded.deployment, recorded.task.id.user, recorded.task.agent)
        return (notes[-1].text if notes else "") or "The user keeps no notes for you."

    async def find(
        self, deployment: Deployment, user: str, agent: str, query: str, about: str, limit: int
    ) -> list[Memory]:
        self._ranker.warm()
        view = await current_view(deployment, user, MEMORIES)
        return await view.finder(agent).find(self._ranker, query.strip(), about.strip(), limit)


def _recorded(run: ToolInvocation) -> Recorded:
    if run.recorded is None:
        raise ToolFailedError("outside a mission, use `remit memory`")
    return run.recorded


def _shown(memory: Memory, zone: tzinfo) -> Json:
    day = f"{datetime.fromtimestamp(memory.clock / 1e6, zone):%Y-%m-%d}"
    marks = {"about": memory.about, "untrusted": memory.untrusted}
    shown = {"id": memory.id, "text": memory.text, "date": day, "mission": memory.mission}
    return shown | {name: mark for name, mark in marks.items() if mark}
