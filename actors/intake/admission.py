"""Whether a user may start one more mission now."""

import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import structlog

from ...base.customers import service_of
from ...base.errors import RemitError
from ...broker.deployment import Deployment
from ...broker.jetstream.user_queues import queue_length
from ...broker.stores.quotas import ExceededError
from ...events.policy.rights import User

log = structlog.get_logger()

_REFUSALS_FOR_USER = 1000
_REFUSALS_FOR_STRANGERS = 20
"""How many refused missions are recorded in a minute: for each user, and for all names together that are none."""


class Admission:
    """Holds new missions to their user's place on the roster, `queue` and `missions_per_minute`."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._admitted: Counter[str] = Counter()
        self._queued: Counter[str] = Counter()
        """Of those admitted by this process, how many have reached their queue, or never will."""
        self._warned_at = 0.0

    @asynccontextmanager
    async def of(self, id: str) -> AsyncIterator[RemitError | None]:
        """Admit one mission of this user, or yield the refusal. Within the block the mission counts as queued."""
        sender = service_of(id) or id
        try:
            user = (roster := await self._deployment.directory.roster()).require(id)
            await self._take_place(sender, user)
        except RemitError as error:
            if error.code not in ("busy", "forbidden"):
                raise
            refusal = error
        else:
            try:
                refusal = await self._take_rate(id, user)
                yield refusal or (await self._take_rate(sender, roster.require(sender)) if sender != id else None)
            finally:
                if user.queue is not None:
                    self._queued[sender] += 1
            return
        yield refusal

    async def may_record_refusal(self, id: str) -> bool:
        """Whether a published mission that was refused may be stored as rejected, which takes room."""
        is_user = (await self._deployment.directory.roster()).get(id) is not None
        name, limit = (
            (f"refused.{service_of(id) or id}", _REFUSALS_FOR_USER) if is_user else ("refused", _REFUSALS_FOR_STRANGERS)
        )
        try:
            await self._deployment.quotas.take(name, 1, limit, 60)
        except ExceededError:
            if time.time() - self._warned_at > 10:
                self._warned_at = time.time()
                log.warning("dropping refused missions without a record, as there are too many", user=id)
            return False
        return True

    async def _take_place(self, id: str, user: User) -> None:
        if user.queue is None:
            return
        counted = self._queued[id]
        length = await queue_length(self._deployment.streams, id) + self._admitted[id] - counted
        if (waiting := length - (user.concurrency or 0)) >= user.queue:
            raise RemitError("busy", f"{id} has {waiting} tasks waiting their turn, and their queue is {user.queue}")
        self._admitted[id] += 1

    async def _take_rate(self, id: str, user: User) -> RemitError | None:
        try:
            if limit := user.missions_per_minute:
                await self._deployment.quotas.take(f"rate.{id}", 1, limit, 60)
        except ExceededError as exceeded:
            started = f"{id} has started {exceeded.used} missions in the last minute"
            return RemitError("busy", f"{started}, and their missions_per_minute is {user.missions_per_minute}")
        return None
