"""The ES256 key that signs cards. It follows from the deployment key, so every `serve` has the same."""

import base64
import hashlib

from cryptography.hazmat.primitives.asymmetric import ec
from msgspec import json

_P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


class CardKey:
    """The key pair that signs agent cards, with its public half as a JWK."""

    def __init__(self, seed: bytes) -> None:
        self.private = ec.derive_private_key(int.from_bytes(seed) % (_P256_ORDER - 1) + 1, ec.SECP256R1())
        point = self.private.public_key().public_numbers()
        public = {"crv": "P-256", "kty": "EC", "x": _text(point.x.to_bytes(32)), "y": _text(point.y.to_bytes(32))}
        self.id = _text(hashlib.sha256(json.encode(public, order="sorted")).digest())
        """Its RFC 7638 thumbprint."""
        self.jwk = public | {"kid": self.id, "alg": "ES256", "use": "sig"}


def _text(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
