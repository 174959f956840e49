"""The items of a grant, as a server or a device takes them in."""

from ...base.errors import RemitError
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.sync.grants import Grants, Held
from ...events.crypto.grants import Ending, EndingItem, Grant, GrantItem
from ...events.crypto.identity import Identity
from ...events.ids import RecordId, TaskId, is_id
from .items import CommandItem, LentItem, OfferItem
from .missions import is_spent


async def take_order(deployment: Deployment, identity: Identity, item: GrantItem | EndingItem) -> None:
    """Check and store a user's signed grant, or its ending."""
    user, grants = identity.user, await deployment.keys.grants(identity.user)
    if isinstance(item, GrantItem):
        grant = item.statement.read(Grant, user, identity.signing)
        if not all(map(is_id, (grant.id, *([grant.mission] if grant.mission else [grant.schedule, grant.serial])))):
            raise RemitError("bad_request", "it names no mission or schedule")
        await deployment.keys.trust(grant.worker.root, user)
        await grants.keep(grant.id, item)
        return
    grant = _known(grants, item.statement.read(Ending, user, identity.signing).grant)
    if not await grants.sync_store.is_device():
        is_over = bool(grant.mission) and await is_spent(deployment, TaskId(user, grant.mission))
        await grants.note_end(grant, is_spent=is_over)
    await grants.keep(grant.id, item)
    await grants.delete_keys(grant)
    await grants.sync_store.erase(f"grant.{grant.id}.reserve")


async def take_for_worker(deployment: Deployment, user: str, item: OfferItem | LentItem | CommandItem) -> None:
    """On the server, store a key or a command where the grant's worker will find it."""
    grants = await deployment.keys.grants(user)
    if not grants.is_live(grant := _known(grants, item.grant)):
        if isinstance(item, LentItem):  # Its device had not heard yet, and nobody needs it.
            return
        await grants.note(grant.id, "a command" if isinstance(item, CommandItem) else "the grant", "it has ended")
        raise RemitError("forbidden", f"grant {grant.id} has expired or was revoked")
    match item:
        case OfferItem():
            await grants.sync_store.put_once(f"grant.{grant.id}.key", Held(1, item.key))
            if grant.schedule:
                await grants.sync_store.put_once(f"grant.{grant.id}.reserve", Held(1, item.reserve))
        case LentItem():
            await _store_lent(deployment, user, grant, item)
        case CommandItem():
            await deployment.streams.store(subjects.granted(user, grant, "letter"), item.command)
            return
    await grants.catch_up()
    if not grants.is_live(grant):
        await grants.delete_keys(grant)


def subject_of_work(user: str, grant: Grant) -> str:
    """Return the subject of the key of the grant's mission or schedule."""
    if grant.mission:
        return subjects.mission_key(user, grant.mission)
    return subjects.schedule_key(user, grant.schedule, grant.serial)


async def _store_lent(deployment: Deployment, user: str, grant: Grant, item: LentItem) -> None:
    streams = deployment.streams
    if not item.of:
        subject = subject_of_work(user, grant)
        await streams.store_after(subjects.lent(subject, grant.id), item.data, 0)
        if await deployment.keys.is_destroyed(subject):
            await streams.delete_before(subjects.KEYS, subjects.lent(subject, grant.id), 2**63, erase=True)
        return
    if len(item.of) != 3 or not all(map(is_id, item.of)) or not grant.has_record(*item.of[:2]):
        raise RemitError("forbidden", "it is outside its grant")
    id = RecordId(user, *item.of[:2])
    await streams.store_after(subjects.lent(subjects.record(id, f"key.{item.of[2]}"), grant.id), item.data, 0)
    if await streams.last(subjects.RECORDS, subjects.record(id, "erased")):
        await deployment.records.erase(id)


def _known(grants: Grants, id: str) -> Grant:
    if (grant := grants.by_id.get(id)) is None:
        raise RemitError("forbidden", "its grant is unknown, or was altered")
    return grant
