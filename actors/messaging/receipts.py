"""Makes a request safe to repeat: its key stands for that request, and for the commands that it first led to.

The key is bound once, on the broker, before any command is sent. Each command names the question or the retry that it
is for, so the journal takes it at most once. A repeat sends the same commands: that finishes what a crash cut short,
and never reaches what has come up since.
"""

import hashlib
from collections.abc import Mapping

from msgspec import json

from ...base.errors import RemitError
from ...base.text import quoted
from ...broker.stores.mission_metadata import MissionMetadata
from ...events.ids import TaskId
from ...events.values import Value
from .commands import Fund, Retry


class Receipt(Value, tag="receipt"):
    """The request that a key was first used for, and the commands that it led to."""

    request: str
    """Its SHA-256."""
    commands: dict[str, Fund | Retry] = {}
    """By task."""


class Receipts:
    """Finds or stores the receipt of one request under one key. Each caller has their own keys for each mission."""

    def __init__(self, metadata: MissionMetadata, caller: str, mission: TaskId, key: str, request: object) -> None:
        self._metadata, self._mission, self._key, self._name = metadata, mission, key, f"{caller} {key}"
        self._request = hashlib.sha256(json.encode(request, order="sorted")).hexdigest()

    async def find(self) -> Receipt | None:
        """Return the key's receipt, if it has one. Raises if that is for another request."""
        found = await self._metadata.get(self._mission, self._name, Receipt)
        return found and self._checked(found)

    async def bind(self, commands: Mapping[str, Fund | Retry]) -> Receipt:
        """Store a receipt with these commands, unless another sender was first. Returns the one that counts."""
        return self._checked(
            await self._metadata.put_once(self._mission, self._name, Receipt(self._request, {**commands}))
        )

    def _checked(self, receipt: Receipt) -> Receipt:
        if receipt.request != self._request:
            raise RemitError("conflict", f"the key {quoted(self._key)} was used for another request; choose a new one")
        return receipt
