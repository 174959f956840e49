"""The verbs by which a zero-knowledge user sees their grants, and on a device ends one."""

from ...actors.grants.receiving import take_order
from ...api.common import Request
from ...api.grants import GrantReply, GrantRevokeRequest, GrantsReply, GrantVerbs
from ...base.errors import RemitError
from ...broker.sync.sync_state import SyncStore
from ...events.crypto.grants import Ending, EndingItem, Grant
from ...events.crypto.identity import Person
from ...events.ids import checked_id
from .binding import handles
from .caller import Caller


@handles(GrantVerbs.grant_list)
async def listing(caller: Caller, request: Request) -> GrantsReply:
    _require_owner(caller, request)
    grants = await caller.deployment.keys.grants(caller.id)
    return {
        "grants": [shape_of(each, grants.is_live(each)) for each in reversed(grants.by_id.values())],
        "on_device": await SyncStore(caller.deployment.streams, caller.id).is_device(),
    }


@handles(GrantVerbs.grant_revoke)
async def revoke(caller: Caller, request: GrantRevokeRequest) -> GrantReply:
    """End the grant on this device. The server learns of it at the device's next sync."""
    _require_owner(caller, request)
    id, keys = checked_id(request.id.lower(), "the grant"), caller.deployment.keys
    if id not in (grants := await keys.grants(caller.id)).by_id:
        raise RemitError("not_found", "there is no such grant")
    if id not in grants.ended:
        person = Person(caller.id, await keys.require_user(caller.id))
        await take_order(caller.deployment, person.identity, EndingItem(person.state(Ending(id))))
    return shape_of(grants.by_id[id], is_live=False)


def _require_owner(caller: Caller, request: Request) -> None:
    if request.owner not in (None, caller.id):
        raise RemitError("forbidden", "grants are listed and ended by their user alone")


def shape_of(grant: Grant, is_live: bool) -> GrantReply:
    return {
        "id": grant.id,
        "state": "live" if is_live else "expired" if grant.is_expired else "ended",
        "worker": grant.worker.name,
        "fingerprint": grant.worker.fingerprint,
        "mission": grant.mission or None,
        "schedule": grant.schedule or None,
        "records": list(grant.records),
        "until": grant.until,
    }
