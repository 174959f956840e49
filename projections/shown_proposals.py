"""Keeps the proposals of busy missions open in memory, so that a reply opens only those that have changed."""

from collections.abc import Mapping
from operator import attrgetter

from cachetools import TTLCache
from msgspec import Struct, json

from ..api.mission_replies import ProposalReply
from ..base.errors import RemitError
from ..broker import subjects
from ..broker.deployment import Deployment
from ..events import quotes
from .summary import MissionKey, ProposalSummary

_KEPT_BYTES = 8 << 20
_KEPT_SECONDS = 600
_FEW = 4
"""So many proposals are opened anew each time. Most missions thus take no room here."""


class ShownProposal(Struct, frozen=True):
    """A proposal as it was opened. It holds for as long as its summary and its mission's key stay the same."""

    summary: ProposalSummary
    reply: ProposalReply
    clock: int
    """When it was made."""
    size: int

    @classmethod
    def of(cls, summary: ProposalSummary, reply: ProposalReply, clock: int) -> "ShownProposal | None":
        """None if it quotes another mission, since erasing that one changes it."""
        data = json.encode(reply)
        return None if quotes.passages(data) else cls(summary, reply, clock, len(data) + 1000)


class _Kept(Struct, frozen=True):
    key: str
    proposals: dict[str, ShownProposal]
    size: int


class ShownProposals:
    """The open proposals of the missions that were last asked for. A mission's go when its key does."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._kept: TTLCache[MissionKey, _Kept] = TTLCache(_KEPT_BYTES, _KEPT_SECONDS, getsizeof=lambda k: k.size)
        self._listens = False

    async def of(self, mission: MissionKey) -> Mapping[str, ShownProposal]:
        kept = self._kept.get(mission)
        return kept.proposals if kept and kept.key == await self._key_of(mission) else {}

    async def keep(self, mission: MissionKey, proposals: dict[str, ShownProposal]) -> None:
        if len(proposals) <= _FEW:
            return
        if not self._listens:
            self._listens = True
            await self._deployment.streams.connection.listen(subjects.KEY_CHANGED, self._key_changed)
        size = sum(map(attrgetter("size"), proposals.values()))
        if size <= _KEPT_BYTES and (key := await self._key_of(mission)):
            self._kept[mission] = _Kept(key, proposals, size)

    async def _key_of(self, mission: MissionKey) -> str | None:
        try:
            key = await self._deployment.keys.for_mission(*mission)
        except RemitError as error:
            if error.code != "damaged":
                raise
            return None
        return key and key.id

    def _key_changed(self, _subject: bytes, _reply: bytes, data: bytes, _headers: bytes | None) -> None:
        changed = data.decode(errors="replace")
        for each in [*self._kept]:
            if changed in (subjects.mission_key(*each), subjects.user_key(each[0])):
                self._kept.pop(each, None)
