"""A zero-knowledge user's public identity, what they sign with it, and the codes that open their key."""

import base64
import os
import re
from typing import TypeVar

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from msgspec import MsgspecError, json

from ...base.errors import RemitError
from ..values import Value
from .sealing import Key
from .signing import Signer, verifies

V = TypeVar("V", bound=Value)

_CODE_BYTES = 20


class Identity(Value):
    """A zero-knowledge user's public keys, for checking their statements and wrapping keys for them."""

    v: int
    user: str
    signing: bytes
    """Ed25519."""
    wrapping: bytes
    """X25519."""


class Statement(Value):
    """A value under a signature, which also covers the value's type and whose it is."""

    v: int
    body: bytes
    signature: bytes

    @classmethod
    def of(cls, value: Value, user: str, signer: Signer) -> "Statement":
        body = json.encode(value)
        return cls(1, body, signer.sign(_domain(type(value), user) + body))

    def read(self, kind: type[V], user: str, public_key: bytes) -> V:
        if not verifies(public_key, self.signature, _domain(kind, user) + self.body):
            raise RemitError("forbidden", "its signature does not match")
        try:
            return json.decode(self.body, type=kind)
        except (MsgspecError, UnicodeError, RecursionError):
            raise RemitError("bad_request", "what was signed is unreadable, or from a newer Remit") from None


class Person:
    """A zero-knowledge user's private keys, derived from their user key."""

    def __init__(self, user: str, key: Key) -> None:
        self.user, self.key = user, key
        self.signer = Signer(_derive(key.reveal(), b"remit user signing 1"))
        self.unwrapping = X25519PrivateKey.from_private_bytes(_derive(key.reveal(), b"remit user wrapping 1"))
        self.identity = Identity(1, user, self.signer.public_key, self.unwrapping.public_key().public_bytes_raw())

    def state(self, value: Value) -> Statement:
        return Statement.of(value, self.user, self.signer)


def new_code() -> str:
    """Generate a code for recovery or pairing. With 160 random bits, the server cannot search for it."""
    return "-".join(re.findall("....", base64.b32encode(os.urandom(_CODE_BYTES)).decode()))


def key_of_code(code: str) -> Key:
    """Derive a code's key. Letter case, spaces and dashes do not count, nor do digits that were read for letters."""
    plain = re.sub(r"[\W_]", "", code).upper().translate(str.maketrans("018", "OIB"))
    return Key(_derive(plain.encode(errors="replace"), b"remit user code 1"))


def _derive(secret: bytes, purpose: bytes) -> bytes:
    return HKDF(SHA256(), 32, salt=None, info=purpose).derive(secret)


def _domain(kind: type[Value], user: str) -> bytes:
    return f"remit statement 1\n{kind.__struct_config__.tag}\n{user}\n".encode()
