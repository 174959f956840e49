"""Encryption. Everything sealed names its algorithm and key, and opens only in the place it was sealed for."""

import hashlib
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ...base.errors import RemitError
from ..values import Value

ALGORITHM = "A256GCM"


class Sealed(Value):
    """Encrypted bytes, with the algorithm, key id and nonce that open them."""

    alg: str
    key: str
    nonce: bytes
    data: bytes = b""
    blob: str = ""
    """Where `data` is stored instead, if it is too large for a message: its SHA-256."""


class Key:
    """A symmetric key, which seals content or wraps other keys."""

    __slots__ = ("_cipher", "_secret", "id")

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._cipher = AESGCM(secret)
        self.id = hashlib.sha256(b"remit key id" + secret).hexdigest()[:16]

    @classmethod
    def generate(cls) -> "Key":
        return cls(os.urandom(32))

    def seal(self, plain: bytes, place: str) -> Sealed:
        nonce = os.urandom(12)
        return Sealed(ALGORITHM, self.id, nonce, self._cipher.encrypt(nonce, plain, place.encode()))

    def open(self, sealed: Sealed, place: str) -> bytes:
        if sealed.alg != ALGORITHM:
            raise RemitError("newer_format", f"sealed with {sealed.alg[:40]!r}, which needs a newer Remit")
        try:
            return self._cipher.decrypt(sealed.nonce, sealed.data, place.encode())
        except (InvalidTag, ValueError):
            cause = "it was altered or moved" if sealed.key == self.id else "it was sealed with another key"
            raise RemitError("unsealable", f"its content does not open: {cause}") from None

    def reveal(self) -> bytes:
        return self._secret

    def wrap(self, other: "Key", place: str) -> Sealed:
        return self.seal(other._secret, place)

    def unwrap(self, sealed: Sealed, place: str) -> "Key":
        return Key(self.open(sealed, place))
