"""A signed list of every task's last commit. It names positions and hashes, which a restore elsewhere keeps."""

import hashlib
import time
from collections.abc import Iterable, Iterator

from msgspec import json

from ...base.errors import RemitError
from ...broker.deployment import Deployment
from ...events.crypto.attestation import lines_of, read_attested
from ...events.values import Value

Mark = tuple[str, int, str]
"""A task as `user.mission.task`, and the position and hash of its last commit."""
REMOVED = "removed"
"""In place of the hash, for the root of a mission that has a tombstone."""

_KIND = "checkpoint"
_decode_mark = json.Decoder(Mark).decode


class _Manifest(Value):
    clock: int
    tasks: int
    sha256: str
    """Of the lines that follow, each with its line feed."""


async def write_checkpoint(deployment: Deployment, marks: Iterable[Mark]) -> bytes:
    body = json.Encoder().encode_lines(marks)
    manifest = _Manifest(time.time_ns() // 1000, body.count(b"\n"), hashlib.sha256(body).hexdigest())
    return b"%b\n%b" % (await deployment.keys.attest(_KIND, manifest), body)


def read_checkpoint(deployment: Deployment, data: bytes) -> Iterator[Mark]:
    """Check a checkpoint and return its marks. Raises RemitError "altered", "untrusted" or "newer_format"."""
    first, *lines = lines_of(data)
    root, manifest = read_attested(_KIND, first, _Manifest)
    if bytes.fromhex(root) not in deployment.manifest.roots:
        raise RemitError(
            "untrusted",
            f"it is signed by the root {root}, which this journal does not know: "
            "it is of another deployment, or the journal was set back to before a rotation",
        )
    if hashlib.sha256(b"\n".join([*lines, b""])).hexdigest() != manifest.sha256:
        raise RemitError("altered", f"it is cut or altered: {len(lines)} tasks follow, of {manifest.tasks} signed")
    return map(_decode_mark, lines)
