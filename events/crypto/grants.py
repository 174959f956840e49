"""What a zero-knowledge user signs to lend data keys to one worker, and the key under which they are lent."""

import hashlib
import hmac
import time

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from ...base.errors import RemitError
from ..values import Value
from .identity import Statement
from .sealing import Key

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


class NamedWorker(Value):
    """The public keys of a worker that a user can grant access to."""

    v: int
    name: str
    root: bytes
    """Ed25519. It certifies the worker's writers."""
    wrapping: bytes
    """X25519."""

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(b"remit worker 1\n" + self.root + self.wrapping).hexdigest()[:32]


class Grant(Value, tag="grant"):
    """A user's permission for one worker to open a mission or a schedule's runs, and some records, until a time."""

    id: str
    worker: NamedWorker
    device: str
    """That which made it, and takes the work back."""
    records: tuple[str, ...]
    """Each is `module` or `module/record`."""
    until: float
    key_hash: str
    mission: str = ""
    schedule: str = ""
    serial: str = ""
    agent: str = ""
    due: int = 0
    """With `agent`, what the schedule's first run needs in order to wait without a key."""

    def has_record(self, module: str, record: str) -> bool:
        return module in self.records or f"{module}/{record}" in self.records

    def has_mission(self, mission: str) -> bool:
        return mission == self.mission if self.mission else mission.startswith(f"{self.schedule}-{self.serial}-")

    @property
    def is_expired(self) -> bool:
        return time.time() >= self.until


class Ending(Value, tag="ending"):
    """A user's word that a grant is over."""

    grant: str


class GrantItem(Value, tag="grant"):
    """A signed `Grant`, tagged so that it can be told from an ending."""

    statement: Statement


class EndingItem(Value, tag="ending"):
    """A signed `Ending`, tagged so that it can be told from a grant."""

    statement: Statement


def key_of_grant(user_key: Key, grant: str) -> Key:
    """Derive a grant's key. Any of the user's devices can, and so opens what the worker wraps under it."""
    return Key(hmac.digest(user_key.reveal(), b"remit grant key 1\n" + grant.encode(), "sha256"))


def hash_of(key: Key) -> str:
    return hashlib.sha256(b"remit grant key hash 1\n" + key.reveal()).hexdigest()


def wrap_for_worker(key: Key, grant: Grant) -> bytes:
    return _SUITE.encrypt(key.reveal(), X25519PublicKey.from_public_bytes(grant.worker.wrapping), _info(grant))


def unwrap_as_worker(wrapped: bytes, grant: Grant, private: X25519PrivateKey) -> Key:
    """Open a grant's key. Anyone can wrap a key for a worker, so only the one that the signed grant names counts."""
    try:
        if hash_of(key := Key(_SUITE.decrypt(wrapped, private, _info(grant)))) == grant.key_hash:
            return key
    except (InvalidTag, ValueError):
        pass
    raise RemitError("forbidden", "its key was altered")


def place_of_reserve(grant: str) -> str:
    return f"reserve key {grant}"


def _info(grant: Grant) -> bytes:
    return f"remit grant 1 {grant.id}".encode()
