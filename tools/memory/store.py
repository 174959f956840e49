"""Memories and notes as records. Each is written once, and is gone only when it is erased."""

from msgspec import Struct, convert

from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.jetstream.snapshot import read_after
from ...broker.stores.records import Author, Record
from ...events.edits import id_from
from ...events.ids import RecordId


class Memory(Struct, frozen=True, gc=False):
    """One fact that an agent keeps about a user, or the notes that a user keeps for an agent."""

    id: str
    agent: str
    text: str
    about: tuple[str, ...] = ()
    untrusted: bool = False
    mission: str = ""
    clock: int = 0


def memory_of(record: Record) -> Memory:
    """Read a record as a memory. Raises MsgspecError."""
    first = record.history[0].edit
    return convert(record.values | {"id": record.id.record, "mission": first.mission, "clock": first.clock}, Memory)


def memory_id(mission: str, seed: str) -> str:
    """Generate a memory's id.

    It shows its mission, so that erasing one needs no key and finds what was only half written.
    """
    return id_from(mission) + id_from(seed)


async def keep(
    deployment: Deployment, user: str, module: str, memory: Memory, author: Author, edit: str = "made"
) -> bool:
    """Store a memory, with a later clock than the one it has.

    Returns False if another edit was first to take its id.
    """
    values = {"agent": memory.agent, "text": memory.text, "about": memory.about, "untrusted": memory.untrusted}
    id = RecordId(user, module, memory.id)
    record = await deployment.records.write(
        id, edit, author, lambda record: {} if record.entries else values, after=memory.clock
    )
    return any(entry.edit.id == edit for entry in record.entries)


async def made_in(deployment: Deployment, user: str, module: str, missions: list[str]) -> set[RecordId]:
    """The ids of the module's records that were made in these missions, as `memory_id` shows.

    That includes those whose erasure was interrupted: such a record has its key or its edit still.
    """
    wanted, every = set(map(id_from, missions)), subjects.record(RecordId(user, module, "*"), ">")
    stored = read_after(deployment.streams, subjects.RECORDS, every, 0)
    ids = {
        subjects.record_in(each.subject) async for each in stored if subjects.record_part_in(each.subject) != "erased"
    }
    return {id for id in ids if id.record[:16] in wanted}
