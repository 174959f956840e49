"""The first line of an export or checkpoint: a manifest, signed by a signing root."""

import codecs
from typing import TypeVar

from msgspec import MsgspecError, Raw, Struct, json

from ...base.errors import RemitError
from ..values import Value
from .signing import Signer, verifies

T = TypeVar("T")

VERSION = 1
_NEWEST = {"export": 2}
BAD_JSON = (MsgspecError, UnicodeDecodeError, RecursionError)


class _AnyVersion(Struct):
    remit: str
    v: int


class _Attestation(Value):
    remit: str
    v: int
    root: str
    manifest: Raw
    signature: bytes


def attest(kind: str, manifest: Value, root: Signer) -> bytes:
    signed = json.encode(manifest)
    version: int = getattr(manifest, "version", VERSION)
    signature = root.sign(_claim(kind, version, signed))
    return json.encode(_Attestation(kind, version, root.public_key.hex(), Raw(signed), signature))


def read_attested(kind: str, line: bytes, manifest: type[T]) -> tuple[str, T]:
    """Check the signature, and return the root that signed and the manifest. The caller decides whether to trust it."""
    try:
        found = json.decode(line, type=_AnyVersion)
        if found.remit != kind:
            raise RemitError("altered", f"line 1 says that this is no Remit {kind}")
        if not VERSION <= found.v <= _NEWEST.get(kind, VERSION):
            raise RemitError("newer_format", f"line 1 says that this {kind} has format {found.v}: upgrade Remit")
        stored = json.decode(line, type=_Attestation)
        root, signed = bytes.fromhex(stored.root), bytes(stored.manifest)
        is_exact = json.encode(stored) == line and root.hex() == stored.root
        if is_exact and verifies(root, stored.signature, _claim(kind, found.v, signed)):
            return stored.root, json.decode(signed, type=manifest)
    except (*BAD_JSON, ValueError):
        raise RemitError("altered", f"line 1 is cut or altered, or this is no Remit {kind}") from None
    raise RemitError("altered", f"line 1 is altered: the signature of this {kind} does not match")


def lines_of(data: bytes) -> list[bytes]:
    """Split a file into its lines, whatever an editor or a checkout did to their ends. There is at least one."""
    return data.removeprefix(codecs.BOM_UTF8).rstrip().splitlines() or [b""]


def _claim(kind: str, version: int, signed: bytes) -> bytes:
    return b"remit %b %d\n%b" % (kind.encode(), version, signed)
