"""What a named worker sees of a deployment under one grant: the keys of that grant, and no others."""

from msgspec import json

from ...base.errors import RemitError
from ...events.crypto.grants import Grant
from ...events.crypto.sealing import Key
from ...events.crypto.signing import Certificate
from .. import subjects
from .keyring import Keyring
from .wrapping import Wrapping, wrapping_in


class GrantedKeyring(Keyring):
    """A keyring that opens only what was lent under one grant, and audits each use of a record."""

    def __init__(self, shared: Keyring, user: str, grant: Grant, key: Key) -> None:
        super().__init__(shared._streams, shared._roots, shared._public_roots)
        self.grant, self._grant, self._user, self._shared = grant, grant, user, shared
        self._key: Key | None = key

    def drop(self) -> None:
        self._key = None

    def runs(self, certificate: Certificate) -> bool:
        return certificate.root == self._grant.worker.root

    async def for_user(self, user: str) -> Key | None:
        return None

    async def permit(self, user: str, verb: str, module: str, record: str = "") -> None:
        grant, grants = self._grant, await self._shared.grants(self._user)
        named = (name.partition("/")[0] for name in grant.records)
        refusal = ""
        if not (self._key and grants.is_live(grant)):
            refusal = "the grant has ended"
        elif user != self._user or not (grant.has_record(module, record) if record else module in named):
            refusal = "it is outside the grant"
        await grants.note(grant.id, what := f"{verb} {module}/{record}".removesuffix("/"), refusal)
        if refusal:
            raise RemitError("forbidden", f"cannot {what}: {refusal}")

    async def unwrap(self, user: str, subject: str, data: bytes) -> Key | None:
        wrapping, above = wrapping_in(subject, data), self._above(user)
        return wrapping.opened_under(above, subject) if above and wrapping.grant == self._grant.id else None

    async def wrap(self, user: str, key: Key, subject: str, era: str = "") -> bytes:
        if (above := self._above(user)) is None:
            raise RemitError("forbidden", "the grant has ended")
        return json.encode(Wrapping(1, above.wrap(key, subject), self._grant.id))

    async def _data_key(self, user: str, subject: str) -> Key | None:
        """Never cached, so that an erasure or a revocation holds at once."""
        for place in (subjects.lent(subject, self._grant.id), subject):
            if stored := await self._streams.last(subjects.KEYS, place):
                return await self.unwrap(user, place, stored.data)
        return None

    def _cached(self, subject: str) -> Key | None:
        self._keys.clear()
        return None

    def _above(self, user: str) -> Key | None:
        return self._key if user == self._user and not self._grant.is_expired else None
