"""Takes erased records and memories out of the results of the calls that read them, whenever those are opened."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache
from msgspec import MsgspecError, json
from msgspec.structs import replace

from ...events.edits import ENTITIES, MEMORIES, id_from
from ...events.ids import RecordId, is_id
from ...events.types import CallFinished, Event
from .. import subjects
from ..jetstream.snapshot import read_after
from ..jetstream.streams import Streams

_READS = ("get", "list", "search")
_NAMED = re.compile(r'"(id|mission)":"([\w-]+)"')
_KEPT = re.compile(r"kept as (\w+)\)$", re.MULTILINE)
_OWN_READS = {"recall": MEMORIES, "lookup_entity": ENTITIES, "find_connection": ENTITIES}
_WITHHELD = "[This result held something that has since been erased.]"


@dataclass
class _Erased:
    position: int = 0
    ids: set[str] = field(default_factory=set[str])


class ErasedReads:
    """Filters the results of read tools, following each user's erasure marks."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._known: LRUCache[tuple[str, str], _Erased] = LRUCache(256)

    async def withheld(self, user: str, events: tuple[Event, ...]) -> tuple[Event, ...]:
        shown, erased = list(events), dict[str, set[str]]()
        for n, event in enumerate(events):
            if isinstance(event, CallFinished) and event.outcome == "ok" and (module := _module_read_by(event.tool)):
                if module not in erased:
                    erased[module] = await self._erased(user, module)
                if erased[module]:
                    text = _without(event.content.text, module, erased[module])
                    shown[n] = replace(event, content=replace(event.content, text=text))
        return tuple(shown)

    async def count(self, user: str, module: str) -> int:
        """How many records of the module were erased. While it stays the same, so does what `withheld` gives."""
        return len(await self._erased(user, module))

    async def _erased(self, user: str, module: str) -> set[str]:
        known = self._known.setdefault((user, module), _Erased())
        marks = subjects.record(RecordId(user, module, "*"), "erased")
        async for mark in read_after(self._streams, subjects.RECORDS, marks, known.position):
            known.ids.add(subjects.record_in(mark.subject).record)
            known.position = max(known.position, mark.seq)
        return known.ids


def modules_read(events: Iterable[Event]) -> set[str]:
    """The modules in which an erasure can change these events."""
    return {_module_read_by(event.tool) for event in events if isinstance(event, CallFinished)} - {""}


def _module_read_by(tool: str) -> str:
    module, _, verb = tool.rpartition("_")
    return _OWN_READS.get(tool) or (module if verb in _READS and is_id(module) else "")


def _without(text: str, module: str, erased: set[str]) -> str:
    if module == ENTITIES:
        return text if erased.isdisjoint(_KEPT.findall(text)) else _WITHHELD
    # A memory's id begins with a hash of its mission's, which is all that older results name.
    missions = {id[:16] for id in erased} if module == MEMORIES else set[str]()

    def shown(item: Any) -> Any:
        match item:
            case {"id": str(id)}:
                return {"id": id, "erased": True} if id in erased else item
            case {"mission": str(mission)} if id_from(mission) in missions:
                return {"mission": mission, "erased": True}
            case {"records": list(records)}:
                return item | {"records": shown(records)}
            case list():
                return [shown(each) if isinstance(each, dict) else each for each in item]
            case _:
                return item

    try:
        result = json.decode(text)
    except (MsgspecError, RecursionError):  # An excerpt, or it follows an approver's remark.
        named = ({name: value} for name, value in _NAMED.findall(text))
        return _WITHHELD if any(shown(each) != each for each in named) else text
    return text if (left := shown(result)) == result else json.encode(left).decode()
