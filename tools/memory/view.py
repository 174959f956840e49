"""One user's memories or notes, decrypted."""

from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from msgspec import Raw, Struct, msgpack

from ...broker.deployment import Deployment
from ...broker.stores.records import Record
from ...projections.records.written_once import WrittenOnceView
from .names import NOTES
from .store import Memory, memory_of

if TYPE_CHECKING:
    from .finder import MemoryFinder


class _Packed(Struct, frozen=True):
    memories: list[Memory]
    finders: dict[str, Raw]


class MemoryView(WrittenOnceView[Memory]):
    """The memories or the notes of one user, with what searches them."""

    SHAPE = "memories 1"

    def __init__(self, user: str, module: str, key: str | None) -> None:
        super().__init__(user, module, key)
        self.memories = self.items
        self._finders: dict[str, MemoryFinder] = {}
        """By agent, made by its first recall and kept up to date from here."""

    def of_agent(self, agent: str) -> list[Memory]:
        """One agent's memories, oldest first."""
        return sorted(self._of(agent), key=lambda each: (each.clock, each.id))

    def finder(self, agent: str) -> "MemoryFinder":
        from .finder import MemoryFinder

        if agent not in self._finders:
            self._finders[agent] = MemoryFinder(self._of(agent))
        return self._finders[agent]

    def _of(self, agent: str) -> Iterable[Memory]:
        return (each for each in self.items.values() if each.agent == agent)

    def _item_of(self, record: Record) -> Memory:
        return memory_of(record)

    def _added(self, item: Memory) -> None:
        if finder := self._finders.get(item.agent):
            finder.add(item)

    def _removed(self, item: Memory) -> None:
        if finder := self._finders.get(item.agent):
            finder.remove(item.id)

    async def _prepare(self) -> None:
        for agent in {each.agent for each in self.items.values()} if _can_search() else ():
            await self.finder(agent).fill()

    def _packed(self) -> _Packed:
        finders = {agent: Raw(msgpack.encode(finder.packed())) for agent, finder in self._finders.items()}
        return _Packed([*self.items.values()], finders)

    def _restore(self, packed: Raw) -> None:
        content = msgpack.decode(packed, type=_Packed)
        self.items.update((each.id, each) for each in content.memories)
        if _can_search():
            from .finder import MemoryFinder

            self._finders = {agent: MemoryFinder.restored(each, self.items) for agent, each in content.finders.items()}


def _can_search() -> bool:
    """`serve` lists memories without the extra `research`."""
    return all(map(find_spec, ("numpy", "Stemmer", "py3langid")))


async def current_view(deployment: Deployment, user: str, module: str) -> MemoryView:
    return await MemoryView.current(deployment, user, module)


async def notes_for(deployment: Deployment, user: str, agent: str) -> list[Memory]:
    """The user's notes for an agent, of which the last counts.

    There are several only after an interrupted change, or changes on two devices.
    """
    return (await current_view(deployment, user, NOTES)).of_agent(agent)
