"""The stored form of a passage that one mission quotes from another, sealed with the key of the quoted mission.

`events/quotes.py` finds the passages.
"""

import re

from .sealing import ALGORITHM, Sealed

SEALED = re.compile(rb"\x01([\w-]+) ([0-9a-f]{24}) ([0-9a-f]+)\x01")
"""A passage as it is stored. JSON has no such byte, so no text can pass for one."""
_ABSENT = rb"[sealed with the key of mission \1, which is not here]"


def stored(mission: str, sealed: Sealed) -> bytes:
    return f"\x01{mission} {sealed.nonce.hex()} {sealed.data.hex()}\x01".encode()


def sealed_in(match: re.Match[bytes], key: str) -> Sealed:
    return Sealed(ALGORITHM, key, bytes.fromhex(match[2].decode()), bytes.fromhex(match[3].decode()))


def without_sealed(content: bytes) -> bytes:
    """Replace each passage that is still sealed with a note that its key is not here."""
    return SEALED.sub(_ABSENT, content) if b"\x01" in content else content
