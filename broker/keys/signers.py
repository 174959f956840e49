"""Whose signatures count in a deployment, and what it signs itself."""

from contextlib import suppress

from cachetools import LRUCache
from msgspec import MsgspecError, Struct, json

from ...base.errors import RemitError
from ...events.crypto import attestation
from ...events.crypto.identity import Statement
from ...events.crypto.signing import Certificate, Roots, Writer, verifies
from ...events.ids import is_id
from ...events.values import Value
from .. import subjects
from ..jetstream.streams import Streams


class _Issuer(Value):
    """A deployment's signed statement that another root's writers may write one user's data."""

    v: int
    by: bytes
    signature: bytes


class _PublicRoots(Struct):
    roots: tuple[bytes, ...]


class Signers:
    """Stores and checks writers' certificates, and signs in the deployment's name."""

    def __init__(self, streams: Streams, roots: Roots, public_roots: tuple[bytes, ...]) -> None:
        self._streams = streams
        self._roots = roots
        self._public_roots = public_roots
        self._writers: LRUCache[str, Certificate] = LRUCache(4096)
        self._trusted: LRUCache[tuple[bytes, str], bool] = LRUCache(4096)

    async def certify(self, writer: Writer) -> None:
        await self._streams.store(subjects.certificate(writer.id), json.encode(writer.certificate))

    async def certificate_of(self, writer: str) -> Certificate | None:
        """The writer's certificate. None unless a root of this deployment, or one that it trusts, issued it."""
        if known := self._writers.get(writer):
            return known
        if not is_id(writer):
            return None
        stored = await self._streams.insist(lambda: self._streams.last(subjects.KEYS, subjects.certificate(writer)))
        try:
            certificate = json.decode(stored.data if stored else b"", type=Certificate)
        except MsgspecError:
            return None
        if certificate.writer != writer or not (
            certificate.is_issued_by((certificate.root,))
            and (self.is_own(certificate) or await self.trusts(certificate.root, "*"))
        ):
            await self.require_current()  # A root that is newer than this process is no damage.
            return None
        self._writers[writer] = certificate
        return certificate

    async def public_key_of(self, writer: str, user: str = "*") -> bytes | None:
        """A certified writer's public key. With `user`, None also for a writer on another user's device."""
        certificate = self._writers.get(writer) or await self.certificate_of(writer)
        if certificate and (self.is_own(certificate) or await self.trusts(certificate.root, user)):
            return certificate.public_key
        return None

    def is_own(self, certificate: Certificate) -> bool:
        return certificate.root in self._public_roots

    def runs(self, certificate: Certificate) -> bool:
        """Whether a task whose last commit is by this writer goes on here."""
        return self.is_own(certificate)

    async def trust(self, root: bytes, user: str) -> None:
        """From now on, the writers of this root count for this user's data."""
        if not await self.trusts(root, user):
            subject, own = subjects.issuer(root.hex(), user), self._roots.signing
            await self._streams.store(subject, json.encode(_Issuer(1, own.public_key, own.sign(subject.encode()))))

    async def trusts(self, root: bytes, user: str) -> bool:
        if (root, user) in self._trusted:
            return True
        async for stored in self._streams.scan(subjects.KEYS, subjects.issuer(root.hex(), user)):
            with suppress(MsgspecError):
                word = json.decode(stored.data, type=_Issuer)
                if word.by in self._public_roots and verifies(word.by, word.signature, stored.subject.encode()):
                    self._trusted[root, user] = True
                    return True
        return False

    async def attest(self, kind: str, manifest: Value) -> bytes:
        await self.require_current()
        return attestation.attest(kind, manifest, self._roots.signing)

    def state(self, value: Value, user: str) -> Statement:
        """Signs a value as this device."""
        return Statement.of(value, user, self._roots.signing)

    @property
    def card_seed(self) -> bytes:
        """The seed of the key that signs A2A cards."""
        return self._roots.card_seed

    async def require_current(self) -> None:
        """Raises RemitError "wrong_key" if the deployment key was rotated since this process read it."""
        stored = await self._streams.last(subjects.KEYS, subjects.DEPLOYMENT)
        if stored and self._roots.signing.public_key in json.decode(stored.data, type=_PublicRoots).roots[:-1]:
            raise RemitError("wrong_key", "the deployment key was rotated: start this process again with the new one")
