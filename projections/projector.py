"""Turns batches of stored messages into rows, in one transaction with the positions.

Links are checked on arrival. A signature covers the chain before it and costs more than all the rest, so it is
checked only when a mission is *settled*: at a turning point, or when someone asks. Until then its new commits
reach no row that a query reads.
"""

from collections.abc import Collection, Mapping

from msgspec import json

from ..base.errors import DamagedError
from ..broker import subjects
from ..broker.jetstream.reader import Batch, StreamMessage
from ..events.crypto import commit as commits
from ..events.crypto.commit import Commit, UnreadableError
from ..events.crypto.signing import verifies
from ..events.crypto.tombstone import TOMBSTONE, tombstone_in
from ..events.ids import NOTICES, ROOT, TaskId, is_id, is_task, is_user
from ..events.types import MissionRemoved, name_of
from . import inboxes
from .removal import drop_rows
from .spending import Tally
from .store import SEQUENCE_BITS, ViewPositions, ViewStore, json_list
from .summary import ASKING, TURNING_POINTS, Chain, Fault, MissionKey, Summary, tool_of

Writers = Mapping[str, bytes | None]
"""Public keys. None for a writer whom the deployment has not certified."""

_MAX_UNSIGNED = 64
_KEPT_BYTES = 1 << 20
_TURNING_POINTS = frozenset(TURNING_POINTS)
_encode = json.Encoder(order="deterministic").encode
decode_summaries = json.Decoder(list[Summary]).decode


class UnknownWritersError(Exception):
    """A batch has writers whose public keys were not given, so nothing was written.

    Look these up, and project the same batches again.
    """

    def __init__(self, writers: set[str]) -> None:
        self.writers = writers


def task_at(subject: str, shard: int, shards: int) -> TaskId | None:
    """Return the task of a subject, or None for a subject that no task can have and that nothing therefore reads."""
    id = subjects.task_in(subject)
    valid = id and is_user(id.user) and is_id(id.mission) and (id.task == NOTICES or is_task(id.task))
    return id if id and valid and subjects.shard_of(id.user, id.mission, shards) == shard else None


def load_summaries(store: ViewStore, keys: Collection[MissionKey]) -> list[Summary]:
    query = """SELECT summary AS item FROM json_each(?) AS wanted CROSS JOIN missions
        ON user = json_extract(wanted.value, '$[0]') AND missions.id = json_extract(wanted.value, '$[1]')"""
    return decode_summaries(store.json_array(query, [json_list(keys)])) if keys else []


class Unsettled:
    """The decoded commits that the last write left unsettled, so that the next need not read and decode them again."""

    def __init__(self) -> None:
        self.generation = ""
        """Of the file. Under another, the same number may be that of another commit."""
        self.commits: dict[int, Commit] = {}


def project(
    store: ViewStore, batches: Mapping[int, Batch], asked: set[MissionKey] | None, writers: Writers, kept: Unsettled
) -> ViewPositions:
    """Write the batches to the views, and settle the missions in `asked`, or all for None.

    A batch that would leave a gap is left out.
    """
    if not batches:
        with store.transaction(write=False):
            if all(mission.is_settled for mission in _asked(store, asked)):
                return store.positions()
    with store.transaction(write=True) as generation:
        positions = store.positions().positions
        arrived: list[tuple[int, StreamMessage]] = []
        for shard, batch in batches.items():
            if batch.after <= positions[shard] < batch.through:
                arrived += [(shard, message) for message in batch.messages if message.seq > positions[shard]]
                store.track(shard, batch.through)
        projection = _Projection(store, writers, kept.commits if kept.generation == generation else {})
        left = projection.run(arrived, _asked(store, asked), asked)
        progress = store.positions()
    kept.generation, kept.commits = generation, left
    return progress


def _asked(store: ViewStore, asked: set[MissionKey] | None) -> list[Summary]:
    if asked is None:
        return decode_summaries(store.json_array("SELECT summary AS item FROM missions WHERE NOT settled"))
    return load_summaries(store, asked)


class _Projection:
    """The work of one write transaction: it links commits, checks signatures and collects the rows."""

    def __init__(self, store: ViewStore, writers: Writers, decoded: Mapping[int, Commit]) -> None:
        self._store = store
        self._writers = writers
        self._unknown: set[str] = set()
        self._commits = dict(decoded)
        self._new: dict[int, bytes] = {}
        self._trail: list[tuple[object, ...]] = []
        self._tally = Tally()

    def run(
        self, arrived: list[tuple[int, StreamMessage]], loaded: list[Summary], asked: set[MissionKey] | None
    ) -> dict[int, Commit]:
        """Write the rows. Returns decoded commits that stay unsettled, up to `_KEPT_BYTES`."""
        store = self._store
        addresses = {(message.subject, shard) for shard, message in arrived}
        ids = {subject: id for subject, shard in addresses if (id := task_at(subject, shard, store.shards))}
        keys = {(id.user, id.mission) for id in ids.values()}
        missions = {key: Summary(*key) for key in keys}
        stored = {(found.user, found.id): found for found in loaded}
        missions |= {key: found for key, found in stored.items() if key in keys or not found.is_settled}
        missions |= {(found.user, found.id): found for found in load_summaries(store, keys - stored.keys())}

        tombstones = self._apply_tombstones(
            missions, ids, [message for _, message in arrived if TOMBSTONE in message.data]
        )
        due = set(missions) if asked is None else asked & missions.keys()
        for shard, message in arrived:
            if id := ids.get(message.subject):
                if (mission := missions[key := (id.user, id.mission)]).removal:
                    # Whatever follows a tombstone was written too late, and has yet to be cleared away.
                    mission.removal = tombstones.get((message.subject, message.seq), "begun")
                elif self._link(mission, id, shard << SEQUENCE_BITS | message.seq, message):
                    due.add(key)
        self._settle([missions[key] for key in due])
        if self._unknown:
            raise UnknownWritersError(self._unknown)

        store.put("commits", list(self._new.items()))
        store.put("trail", self._trail)
        self._tally.write(store)
        rows: list[tuple[object, ...]] = []
        for m in missions.values():
            inboxes.refile(store, m, waits=(state := m.state) == "input_required")
            rows.append((m.user, m.id, m.created, m.agent, state, m.is_settled, m.conversation or m.id, _encode(m)))
        store.put("missions", rows)
        return self._left_unsettled(missions.values())

    def _left_unsettled(self, missions: Collection[Summary]) -> dict[int, Commit]:
        left, room = dict[int, Commit](), _KEPT_BYTES
        for number in (n for mission in missions for chain in mission.chains.values() for n in chain.unsigned):
            if (commit := self._commits.get(number)) and (room := room - len(commit.signed)) >= 0:
                left[number] = commit
        return left

    def _apply_tombstones(
        self, missions: dict[MissionKey, Summary], ids: dict[str, TaskId], suspects: list[StreamMessage]
    ) -> dict[tuple[str, int], str]:
        """Empty the missions that have a tombstone among these messages. Returns what each tombstone says."""
        found: dict[tuple[str, int], str] = {}
        for message in suspects:
            if (id := ids.get(message.subject)) is None or (commit := tombstone_in(id, message.data)) is None:
                continue
            if not self._flaw(commit.envelope.writer, commit.signature, commit.signed):
                is_done = MissionRemoved(done=True) in commit.envelope.events
                found[message.subject, message.seq] = "done" if is_done else "begun"
                if not missions[key := (id.user, id.mission)].removal:
                    drop_rows(self._store, missions[key])
                    missions[key] = Summary(*key, removal="begun")
        return found

    def _link(self, mission: Summary, id: TaskId, number: int, message: StreamMessage) -> bool:
        """Add a message to its task's chain. Returns whether the mission should be settled now."""
        if (chain := mission.chains.get(id.task)) is None:
            chain = mission.chains[id.task] = Chain()
            mission.created = mission.created or message.time
            if (parent := id.parent) and parent not in mission.chains:
                mission.chains[parent] = Chain()
                self._break(mission, parent, _damage(DamagedError(parent, 1, "the commit is missing")))
        if chain.fault:
            return False
        try:
            commit = commits.from_bytes(message.data)
        except UnreadableError as found:
            self._break(mission, id.task, self._unreadable(id.task, chain.position + 1, found))
            return True
        envelope = commit.envelope
        try:
            commits.check_link(id, chain.position + 1, chain.hash, envelope)
        except DamagedError as error:
            if (
                id.task == ROOT
                and envelope.id == id
                and not self._flaw(envelope.writer, commit.signature, commit.signed)
            ):
                mission.agent = envelope.agent
            self._break(mission, id.task, _damage(error))
            return True
        chain.position, chain.hash = envelope.position, commit.hash
        chain.unsigned.append(number)
        self._commits[number], self._new[number] = commit, message.data
        task = mission.tasks.get(id.task)
        return (
            len(chain.unsigned) >= _MAX_UNSIGNED
            or bool(task and task.end)
            or not _TURNING_POINTS.isdisjoint(map(type, envelope.events))
            or ASKING in message.data
        )

    def _break(self, mission: Summary, task: str, fault: Fault) -> None:
        # An altered commit shows only at the one after it. Settling finds where the damage begins.
        self._settle([mission])
        chain = mission.chains[task]
        chain.fault = chain.fault or fault

    def _unreadable(self, task: str, position: int, found: UnreadableError) -> Fault:
        if self._flaw(found.writer, found.signature, found.signed):
            return _damage(DamagedError(task, position, "what is stored there is not a commit"))
        return Fault(
            "newer_format", f"task {task} was written by a newer Remit at position {position}: upgrade this one"
        )

    def _settle(self, missions: list[Summary]) -> None:
        numbers = [number for mission in missions for chain in mission.chains.values() for number in chain.unsigned]
        if earlier := [number for number in numbers if number not in self._commits]:
            self._commits |= {number: commits.from_bytes(data) for number, data in self._store.commits(earlier).items()}
        for mission in missions:
            for number in sorted(n for task, chain in mission.chains.items() for n in self._take_verified(task, chain)):
                self._show(mission, number)

    def _take_verified(self, task: str, chain: Chain) -> list[int]:
        """Take a chain's unchecked commits, and return those before the first forged one."""
        numbers, chain.unsigned = chain.unsigned, []
        if numbers and self._flaw_of(numbers[-1]):
            good, flaw = next((i, flaw) for i, number in enumerate(numbers) if (flaw := self._flaw_of(number)))
            numbers, forged = numbers[:good], numbers[good:]
            chain.position -= len(forged)
            chain.hash = self._commits[numbers[-1]].hash if numbers else chain.shown_hash
            chain.fault = _damage(DamagedError(task, chain.position + 1, flaw))
            for number in forged:
                if self._new.pop(number, None) is None:
                    self._store.rows("DELETE FROM commits WHERE number = ?", [number])
        chain.shown_hash = chain.hash
        return numbers

    def _show(self, mission: Summary, number: int) -> None:
        envelope = self._commits[number].envelope
        actor, events = commits.join(envelope, None)
        mission.show(number, envelope, events)
        self._tally.add(envelope, events)
        types = f" {' '.join(map(name_of, events))} "
        tools = f" {' '.join(filter(None, map(tool_of, events)))} "
        name = actor.id.partition("@")[0] if actor.kind == "ai" else ""
        self._trail.append(
            (envelope.clock, number, mission.user, mission.id, actor.kind, actor.id, name, envelope.agent, types, tools)
        )

    def _flaw_of(self, number: int) -> str | None:
        commit = self._commits[number]
        return self._flaw(commit.envelope.writer, commit.signature, commit.signed)

    def _flaw(self, writer: str, signature: bytes, signed: bytes) -> str | None:
        if is_id(writer) and writer not in self._writers:
            self._unknown.add(writer)  # This run will be thrown away, and goes on only to find the others.
            return None
        if (public_key := self._writers.get(writer)) is None:
            return "its writer has no certificate from this deployment"
        return None if verifies(public_key, signature, signed) else "its signature does not match"


def _damage(error: DamagedError) -> Fault:
    return Fault(error.code, error.message)
