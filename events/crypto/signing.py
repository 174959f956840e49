"""Who may write to the journal: the deployment's roots, and the writers they certify."""

import os

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from nacl import bindings as sodium
from nacl.exceptions import CryptoError

from ..values import Value
from .sealing import Key


class Certificate(Value):
    """A root's signature on a writer's public key, which lets that writer append to the journal."""

    v: int
    writer: str
    device: str
    public_key: bytes
    issuer: str
    """`deployment`, or a user's device."""
    root: bytes
    """The issuer's public key."""
    signature: bytes

    def is_issued_by(self, roots: tuple[bytes, ...]) -> bool:
        claim = _claim(self.writer, self.device, self.public_key, self.issuer)
        return self.root in roots and verifies(self.root, self.signature, claim)


class Signer:
    """Signs with Ed25519 through libsodium, which signs in two thirds of OpenSSL's time and verifies in half."""

    def __init__(self, seed: bytes) -> None:
        self.public_key, self._private = sodium.crypto_sign_seed_keypair(seed)

    def sign(self, data: bytes) -> bytes:
        return sodium.crypto_sign(data, self._private)[: sodium.crypto_sign_BYTES]


class Roots:
    """The secrets that are derived from the deployment key. None reveals another."""

    def __init__(self, deployment_key: str) -> None:
        def derive(purpose: bytes) -> bytes:
            return HKDF(SHA256(), 32, salt=None, info=purpose).derive(deployment_key.encode())

        self.wrapping = Key(derive(b"remit wrapping root 1"))
        self.signing = Signer(derive(b"remit signing root 1"))
        self.card_seed = derive(b"remit card signing 1")


class Writer:
    """One process's signing key. Only its certificate outlives the process."""

    def __init__(self, roots: Roots, device: str) -> None:
        signer = Signer(os.urandom(32))
        self.id = os.urandom(8).hex()
        self.device = device
        self.sign = signer.sign
        signature = roots.signing.sign(_claim(self.id, device, signer.public_key, "deployment"))
        self.certificate = Certificate(
            1, self.id, device, signer.public_key, "deployment", roots.signing.public_key, signature
        )


def verifies(public_key: bytes, signature: bytes, data: bytes) -> bool:
    if (len(public_key), len(signature)) != (sodium.crypto_sign_PUBLICKEYBYTES, sodium.crypto_sign_BYTES):
        return False
    try:
        sodium.crypto_sign_open(signature + data, public_key)
    except CryptoError:
        return False
    return True


def _claim(writer: str, device: str, public_key: bytes, issuer: str) -> bytes:
    return f"remit certificate 1\n{writer}\n{device}\n{public_key.hex()}\n{issuer}".encode()
