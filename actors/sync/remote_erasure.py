"""Carrying out an erasure that a device has ordered. The missions it covers may be copies, which nothing here stops."""

from contextlib import suppress

from ...base.errors import DamagedError, RemitError, RemovedError
from ...broker import subjects
from ...broker.deployment import Deployment
from ...events.crypto import commit as commits
from ...events.crypto.commit import Envelope
from ...events.ids import Actor, TaskId
from ..admin import erasure


async def last_envelope(deployment: Deployment, id: TaskId) -> Envelope | None:
    shard = deployment.journal.shard_of(id)
    stored = await deployment.streams.last(subjects.log_stream(shard), subjects.log(shard, id))
    with suppress(commits.UnreadableError):
        return commits.from_bytes(stored.data).envelope if stored else None


async def erase_mission(deployment: Deployment, root: TaskId, *, forks: bool = True) -> None:
    keys, actor, last = deployment.keys, Actor("user", root.user), await last_envelope(deployment, root)
    if (writer := last and await keys.certificate_of(last.writer)) and keys.is_own(writer):
        try:
            await erasure.erase_mission(deployment, root, actor, wait=False, forks=forks)
            return
        except RemitError as error:
            if error.code != "unavailable":  # No process is up to stop it, so none is running it either.
                raise
    if last:
        with suppress(DamagedError, RemovedError):
            await deployment.journal.refuse_if_removed(root)
            await deployment.erasures.mark_mission(root, await keys.for_mission(root.user, root.mission), actor)
    await keys.destroy(root.user, root.mission)
    await erasure.erase_mission(deployment, root, actor, wait=False, forks=forks)


async def erase_user(deployment: Deployment, user: str) -> None:
    for mission in await deployment.keys.missions(user):
        await erase_mission(deployment, TaskId(user, mission), forks=False)
    await erasure.erase_user(deployment, user, Actor("user", user), wait=False)
