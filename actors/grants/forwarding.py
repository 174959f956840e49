"""Commands that are given on a device for a mission that a grant's worker runs. The next sync delivers them."""

import secrets

from msgspec import json

from ...base.errors import RemitError
from ...broker.deployment import Deployment
from ...events.values import Value
from ..messaging.bus import SealedCommand, place_of_command
from ..messaging.outbox import OutgoingCommand
from .items import CommandItem

OUTBOX = "outbox"
"""The prefix under which forwarded commands wait in a device's sync store."""
_MOST_BYTES = 200_000


class ForwardedCommand(Value):
    """A command as it is stored on the device until the next sync."""

    v: int
    item: CommandItem


async def forward(deployment: Deployment, outgoing: OutgoingCommand, grant: str) -> None:
    """Store the command for the next sync, which takes it to the worker of that grant."""
    to, grants = outgoing.to, await deployment.keys.grants(outgoing.to.user)
    if not (grant in grants.by_id and grants.is_live(grants.by_id[grant])):
        advice = "the device that gave it takes the mission up at its next sync"
        raise RemitError("conflict", f"the grant of mission {to.mission} has ended: {advice}")
    if len(plain := json.encode(outgoing.command)) > _MOST_BYTES:
        raise RemitError("too_large", f"a command for a worker's mission is at most {_MOST_BYTES:,} bytes")
    if key := await deployment.keys.for_mission(to.user, to.mission):
        sealed = json.encode(SealedCommand(1, outgoing.id, to, key.seal(plain, place_of_command(to, outgoing.id))))
        await grants.sync_store.put(f"{OUTBOX}.{secrets.token_hex(8)}", ForwardedCommand(1, CommandItem(grant, sealed)))
