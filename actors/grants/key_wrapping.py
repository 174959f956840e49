"""Wrapping data keys under a grant's key, on a device."""

from collections.abc import AsyncIterator

from msgspec import json

from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.keys.wrapping import Wrapping, wrapping_in
from ...events.crypto.grants import Grant, key_of_grant, place_of_reserve, wrap_for_worker
from ...events.crypto.identity import Person
from ...events.crypto.sealing import Key
from ...events.ids import RecordId
from .items import LentItem, OfferItem
from .receiving import subject_of_work


def lend(person: Person, grant: Grant, subject: str, wrapping: bytes) -> LentItem | None:
    """Wrap a data key under the grant's key. Returns None if it was destroyed."""
    if (key := wrapping_in(subject, wrapping).opened(person.key, subject)) is None:
        return None
    sealed = key_of_grant(person.key, grant.id).wrap(key, subjects.lent(subject, grant.id))
    of = subjects.record_key_in(subject) or ()
    return LentItem(grant.id, json.encode(Wrapping(1, sealed, grant.id)), of)


async def opening_items(deployment: Deployment, person: Person, grant: Grant) -> AsyncIterator[OfferItem | LentItem]:
    """Yield the keys that open a grant. That of the work comes last, so that the worker begins with all the records."""
    user, streams = person.user, deployment.streams
    reserve = Wrapping(1, person.key.wrap(Key.generate(), place_of_reserve(grant.id)), reserve=grant.id)
    yield OfferItem(grant.id, wrap_for_worker(key_of_grant(person.key, grant.id), grant), json.encode(reserve))
    for name in grant.records:
        module, _, record = name.partition("/")
        async for stored in streams.scan(
            subjects.RECORDS, subjects.record(RecordId(user, module, record or "*"), "key.*")
        ):
            if item := lend(person, grant, stored.subject, stored.data):
                yield item
    stored = await streams.last(subjects.KEYS, subject_of_work(user, grant))
    if stored and (item := lend(person, grant, stored.subject, stored.data)):
        yield item
