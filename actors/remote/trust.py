"""The keys that a remote agent's card must be signed with."""

import hashlib
from pathlib import Path

import jwt
from a2a.types import AgentCard
from a2a.utils.signing import SignatureVerificationError, create_signature_verifier
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key

from ...base.errors import RemitError
from ...base.files import read_text
from ...base.json import parse_json

PublicKey = EllipticCurvePublicKey | RSAPublicKey | Ed25519PublicKey

MAX_SIGNATURES = 10
"""Each is a pass over the whole card, which holds up the event loop."""

_ALGORITHMS = {
    EllipticCurvePublicKey: ["ES256", "ES384", "ES512"],
    RSAPublicKey: ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"],
    Ed25519PublicKey: ["EdDSA"],
}


def load_keys(given: str, folder: Path, setting: str) -> list[PublicKey]:
    """Load the trusted keys, which are none if nothing is given. Raises RemitError."""
    if not (text := given.strip()):
        return []
    if not text.startswith(("{", "-----")):
        try:
            text = read_text(folder / Path(text).expanduser()).strip()
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise RemitError("config", f"{setting}: its file cannot be read: {reason}") from None
    try:
        if text.startswith("{"):
            found = parse_json(text, setting)
            keys = [jwt.PyJWK(each).key for each in found.get("keys", [found])]
        else:
            keys = [load_pem_public_key("\n".join(map(str.strip, text.splitlines())).encode())]
    except (RemitError, jwt.PyJWTError, UnsupportedAlgorithm, ValueError, TypeError, AttributeError, KeyError):
        keys = []
    public = [key for key in keys if isinstance(key, PublicKey)]
    if not public or len(public) < len(keys):
        raise RemitError("config", f"{setting}: expected a public EC, RSA or Ed25519 key as a JWK, a JWK set or PEM")
    return public


def fingerprint(key: PublicKey) -> str:
    return f"sha256:{hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).hexdigest()}"


def verify(card: AgentCard, keys: list[PublicKey]) -> None:
    """Check a card's signature against the trusted keys. A key that the card itself points to counts for nothing."""
    if not card.signatures:
        raise RemitError("bad_card", "its card is not signed, and trusted_key is set")
    if len(card.signatures) > MAX_SIGNATURES:
        raise RemitError("bad_card", f"its card has more than {MAX_SIGNATURES} signatures")
    if not any(_has_signed(key, card) for key in keys):
        raise RemitError("bad_card", "its card was altered, or is not signed with trusted_key")


def _has_signed(key: PublicKey, card: AgentCard) -> bool:
    pem = key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    algorithms = next(names for kind, names in _ALGORITHMS.items() if isinstance(key, kind))
    try:
        create_signature_verifier(lambda *_: pem, algorithms)(card)
    except (SignatureVerificationError, RecursionError):
        return False
    return True
