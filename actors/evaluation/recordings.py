"""Fetches past missions through the API, so that the caller's rights and all erasures apply."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import convert, to_builtins
from msgspec.structs import replace

from ...api.mission_replies import EventReply
from ...base.errors import RemitError
from ...client.base import ApiClient
from ...events import types as e
from ...events.crypto.sealed_file import FileOpener
from ...events.ids import ROOT, TaskId
from ...events.values import FileRef, Recalled
from ...projections.audit.export_file import Export, load_export
from ..time_travel.record import MissionHistory

_GONE = ("not_found", "conflict")
_ERASABLE = {
    e.TaskStarted: ("objective", "context", "inputs"),
    e.CallFinished: ("text",),
    e.HistoryRecalled: ("texts", "files"),
}
"""The fields of content that may hold what belongs to another mission, a record or a memory."""


@dataclass(frozen=True)
class Recording:
    """A past mission with its files, and the earlier turns of its conversation that are left."""

    history: MissionHistory
    export: Export
    earlier: "list[Recording]" = field(default_factory=list["Recording"])

    @property
    def start(self) -> e.TaskStarted:
        return next(event for event in self._root_events() if isinstance(event, e.TaskStarted))

    @property
    def recalled(self) -> e.HistoryRecalled | None:
        return next((event for event in self._root_events() if isinstance(event, e.HistoryRecalled)), None)

    def content_of(self, file: FileRef) -> bytes:
        assert self.export.key is not None
        opener = FileOpener(self.history.root, self.export.key)
        return b"".join([*opener.open(self.export.blobs[file.blob]), opener.end()])

    def why_unfit(self) -> str:
        """Say why it cannot be a case, if it cannot."""
        if (end := self.history.latest(ROOT).end) is None:
            return "it has not ended"
        if end.state in ("rejected", "canceled"):
            return f"it was {end.state}"
        if self.history.forked:
            return "it is a fork"
        return "it undid a call" if self.start.part else ""

    def _root_events(self) -> Iterator[e.Event]:
        return (event for entry in self.history.chains[ROOT] for event in entry.events)


class Recordings:
    """Fetches each of one user's missions once."""

    def __init__(self, client: ApiClient, owner: str | None) -> None:
        self._client, self._owner = client, owner
        self._fetched: dict[str, Recording] = {}

    async def with_earlier_turns(self, id: str) -> Recording:
        """Raises RemitError "not_found" or "conflict" for a mission that is missing, unreadable or erased."""
        found = await self._fetch(id)
        recalled, earlier = found.recalled or e.HistoryRecalled(), list[Recording]()
        missions = [*(each.mission for each in recalled.tasks), *(each.from_mission for each in recalled.content.files)]
        for mission in dict.fromkeys(filter(None, missions)):
            try:
                earlier.append(await self._fetch(mission))
            except RemitError as error:
                if error.code not in _GONE:
                    raise
        return Recording(found.history, found.export, earlier)

    async def _fetch(self, id: str) -> Recording:
        if id not in self._fetched:
            export = load_export(await self._client.export(id=id, owner=self._owner, content=True))
            logged = defaultdict[tuple[str, int], list[EventReply]](list)
            async for page in self._client.log.pages(None, id=id, owner=self._owner):
                for event in page["events"]:
                    logged[event["task"], event["position"]].append(event)
            chains = {
                task: [
                    replace(entry, events=_as_logged(entry.events, logged[task, entry.head.position]))
                    for entry in entries
                    if (task, entry.head.position) in logged
                ]
                for task, entries in export.tasks.items()
            }
            if not chains.get(ROOT):
                raise RemitError("not_found", f"mission {id} is not in the views yet")
            self._fetched[id] = Recording(MissionHistory(TaskId(export.manifest.user, id), chains), export)
        return self._fetched[id]


def _as_logged(events: tuple[e.Event, ...], logged: list[EventReply]) -> tuple[e.Event, ...]:
    """An export has the commits as they were signed. Only the log leaves out what has been erased since."""
    return tuple(_opened(event, shown) for event, shown in zip(events, logged, strict=True))


def _opened(event: e.Event, shown: EventReply) -> e.Event:
    if isinstance(event, e.TaskStarted | e.CallFinished | e.HistoryRecalled):
        if (content := shown["content"]) is None:
            raise RemitError("conflict", f"mission {shown['mission']} was erased")
        now = {name: content[name] for name in _ERASABLE[type(event)] if name in content}
        event = replace(event, content=convert(to_builtins(event.content) | now, type(event.content)))
    if isinstance(event, e.HistoryRecalled):
        event = replace(event, tasks=convert(shown.get("tasks", ()), tuple[Recalled, ...]), inherited=None)
    return event
