"""Keeps what one mission is told of another under that other's key, so that erasing or removing it takes both."""

import re
from dataclasses import dataclass, field

from cachetools import LRUCache

from ...base.errors import RemitError
from ...events import quotes
from ...events.crypto import commit as commits
from ...events.crypto import sealed_quotes
from ...events.crypto.commit import Envelope, UnreadableError
from ...events.crypto.sealing import Key
from ...events.ids import TaskId
from .. import subjects
from ..jetstream.snapshot import read_after
from ..jetstream.streams import Streams
from ..keys.keyring import Keyring
from ..keys.wrapping import NO_KEY

_MOST_MISSIONS = 256
"""That one commit may quote. Remit quotes far fewer, and each costs a request."""
_MOST_NESTED = 8
_RUN = re.compile(r"(.+-[0-9a-f]{8})-[^-]+")


@dataclass
class _Runs:
    """One user's runs, by schedule."""

    position: int = 0
    kept: dict[str, dict[str, None]] = field(default_factory=dict[str, dict[str, None]])
    """In the order of their starts."""
    gone: dict[str, dict[str, int]] = field(default_factory=dict[str, dict[str, int]])
    """With the clock of each one's last commit."""


class QuoteSealer:
    """Seals and opens the passages of a commit that quote other missions."""

    def __init__(self, streams: Streams, keys: Keyring, shards: int) -> None:
        self._streams, self._keys, self._shards = streams, keys, shards
        self._runs: LRUCache[str, _Runs] = LRUCache(64)

    async def seal(self, user: str, content: bytes, depth: int = 0) -> bytes:
        """Seals the quoted passages in JSON. The result is not JSON until `open` has undone that."""
        if depth >= _MOST_NESTED or not (passages := quotes.passages(content)):
            return content
        parts, at, keys = list[bytes](), 0, dict[str, Key | bool]()
        for each in passages:
            if not (key := each.mission and await self._key(user, each.mission, keys)):
                continue
            text = each.blank
            if isinstance(key, Key):
                inner = await self.seal(user, content[each.start : each.end] + b'"', depth + 1)
                text = sealed_quotes.stored(each.mission, key.seal(inner[:-1], "quote"))
            parts += [content[at : each.start], text]
            at = each.end
        return b"".join([*parts, content[at:]]) if parts else content

    async def open(self, user: str, content: bytes, within: Envelope | None = None) -> bytes:
        """Undoes `seal`. A passage whose mission is gone is left out, even one that was stored unsealed."""
        keys = dict[str, Key | bool]()
        content = await self._unsealed(user, content, keys)
        parts, at = list[bytes](), 0
        for each in quotes.passages(content):
            if each.mission:
                is_gone = await self._key(user, each.mission, keys) is True
            elif (is_gone := keys.get("")) is None:
                is_gone = keys[""] = within is not None and await self._follows_a_gone_run(within)
            if is_gone:
                parts += [content[at : each.start], each.blank]
                at = each.end
        return b"".join([*parts, content[at:]]) if parts else content

    async def _unsealed(self, user: str, content: bytes, keys: dict[str, Key | bool]) -> bytes:
        parts, at = list[bytes](), 0
        for match in sealed_quotes.SEALED.finditer(content) if b"\x01" in content else ():
            key = await self._key(user, match[1].decode(), keys)
            text = quotes.GONE if key else sealed_quotes.without_sealed(match[0])
            if isinstance(key, Key):
                try:
                    text = await self._unsealed(user, key.open(sealed_quotes.sealed_in(match, key.id), "quote"), keys)
                except RemitError:  # Another mission of that id, which two devices can each have.
                    text = sealed_quotes.without_sealed(match[0])
            parts += [content[at : match.start()], text]
            at = match.end()
        return b"".join([*parts, content[at:]]) if parts else content

    async def _key(self, user: str, mission: str, known: dict[str, Key | bool]) -> Key | bool:
        """The mission's key, or else whether that was destroyed."""
        if mission not in known and len(known) < _MOST_MISSIONS:
            try:
                key = await self._keys.for_mission(user, mission)
            except RemitError as error:
                if error.code != "damaged":
                    raise
                key = None
            known[mission] = key or await self._keys.is_destroyed(subjects.mission_key(user, mission))
        return known.get(mission, False)

    async def _follows_a_gone_run(self, run: Envelope) -> bool:
        """Whether the schedule's previous run is gone, for runs stored without its name. In doubt, it is."""
        if not (name := _RUN.fullmatch(run.mission)):
            return False
        runs = await self._runs_of(run.user)
        if not (gone := runs.gone.get(name[1])) or run.mission not in (kept := [*runs.kept.get(name[1], ())]):
            return False
        if not (place := kept.index(run.mission)):
            return True
        began, _ = await self._span(TaskId(run.user, run.mission))
        other_began, other_ended = await self._span(TaskId(run.user, kept[place - 1]))
        return any((other_began if other_ended < began else 0) < ended < began for ended in gone.values())

    async def _runs_of(self, user: str) -> _Runs:
        runs = self._runs.setdefault(user, _Runs())
        async for key in read_after(self._streams, subjects.KEYS, subjects.mission_key(user, "*"), runs.position):
            name = _RUN.fullmatch(mission := key.subject.rpartition(".")[2])
            if name and key.data == NO_KEY:
                _, ended = await self._span(TaskId(user, mission))
                runs.gone.setdefault(name[1], {})[mission] = ended
                runs.kept.get(name[1], {}).pop(mission, None)
            elif name and key.seq > runs.position:
                runs.kept.setdefault(name[1], {})[mission] = None
            runs.position = max(runs.position, key.seq)
        return runs

    async def _span(self, root: TaskId) -> tuple[int, int]:
        """The clocks of its first and last commits, or zeros."""
        shard = subjects.shard_of(root.user, root.mission, self._shards)
        address = subjects.log_stream(shard), subjects.log(shard, root)
        first, last = await self._streams.next(*address, 0), await self._streams.last(*address)
        if not (first and last):
            return 0, 0
        try:
            return commits.from_bytes(first.data).envelope.clock, commits.from_bytes(last.data).envelope.clock
        except UnreadableError:
            return 0, 0
