"""The client over NATS, which the commands use."""

from collections.abc import Mapping
from typing import Literal

from msgspec import json

from ..base.errors import RemitError
from ..base.json import Json
from ..broker.api_request import request_api
from ..broker.connection.client_patches import Connection
from . import user_zone
from .base import PIECE_BYTES, ApiClient
from .command_keys import CommandKeys

Broker = Literal["own", "neighbour's", "remote"]
"""Where the broker runs: embedded in this process, embedded in another one of this home, or neither."""

_keys = CommandKeys()
"""Shared by the whole process, since a command that is tried again gets a new client."""


class NatsClient(ApiClient):
    """The API on a broker connection, as `user`. A rejected `submit` returns the mission, and does not raise."""

    def __init__(self, connection: Connection, user: str, broker: Broker) -> None:
        super().__init__(_keys)
        self.connection = connection
        self.user = user
        self.broker: Broker = broker

    @property
    def _piece_bytes(self) -> int:
        return max(min(PIECE_BYTES, self.connection.max_payload // 2), 1024)

    async def _send(self, verb: str, body: bytes, headers: Mapping[str, str], wait: float) -> Json:
        headers = {**user_zone.header(), **headers}
        reply: Json = json.decode(await request_api(self.connection, self.user, verb, body, headers, wait))
        user_zone.adopt(reply.pop("time_zone", ""))
        if "id" not in reply and (error := reply.get("error")):
            raise RemitError(error["code"], error["message"])
        return reply
