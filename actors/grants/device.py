"""What grants need of a device. `sync.device.Device` provides it."""

from typing import Any, Protocol

from ...base.json import Json
from ...broker.deployment import Deployment
from ...events.crypto.identity import Person


class _Server(Protocol):
    async def request(self, verb: str, /, **fields: Any) -> Json: ...


class GrantingDevice(Protocol):
    """A device that holds its user's key, and so can sign grants, end them and take their work back."""

    deployment: Deployment
    person: Person

    @property
    def server(self) -> _Server: ...

    async def end_grant(self, id: str) -> None: ...

    async def push_commit(self, data: bytes) -> bool: ...
