"""Following the grants of all users on a server."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from ...base.errors import RemitError
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.sync.grants import STORED, Held
from ...events.crypto.grants import Grant

log = structlog.get_logger()


async def watch(deployment: Deployment, tend: Callable[[str, Grant], Awaitable[bool]], seconds: float) -> None:
    """Call `tend` with each user and grant, every so many seconds, until it returns True. Never returns."""
    position, open = 0, set[tuple[str, str]]()
    while True:
        while stored := await deployment.streams.next(subjects.SYNC, subjects.sync("*", STORED), position):
            position = stored.seq
            open.add(subjects.grant_in(stored.subject))
        for user, id in sorted(open):
            try:
                grant = (await deployment.keys.grants(user)).by_id.get(id)
                if grant is None or await tend(user, grant):
                    open.discard((user, id))
            except RemitError as error:
                log.warning("cannot attend to a grant, and will try again", grant=id, code=error.code)
        await asyncio.sleep(seconds)


async def delete_ended_keys(deployment: Deployment) -> None:
    """Delete the keys of grants as they end. Never returns.

    It covers a grant that expires while its worker and its user's devices are all away.
    """

    async def tend(user: str, grant: Grant) -> bool:
        if (grants := await deployment.keys.grants(user)).is_live(grant):
            return False
        if await grants.sync_store.get(f"grant.{grant.id}.deleted", Held) is None:
            await grants.delete_keys(grant)
            if grant.id not in grants.ended:
                await grants.note_end(grant)
            await grants.sync_store.put(f"grant.{grant.id}.deleted", Held(1))
        return True

    await watch(deployment, tend, 5)
