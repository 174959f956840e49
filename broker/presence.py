"""Which workers are alive. They answer a roll call, so there is no record to go stale."""

import asyncio

from msgspec import Struct, json

from . import subjects
from .connection.client_patches import Connection
from .connection.subscriptions import BrokerMessage, Subscription, as_unreachable

_WAIT_SECONDS = 0.15


class Presence(Struct, frozen=True):
    """A worker's answer to a roll call: who and where it is, and which agents it serves."""

    worker: str
    device: str
    host: str
    started: int
    versions: dict[str, str]
    """Of each agent it serves."""
    file: str = ""
    file_version: str = ""
    """Digests that tell one configuration file, and one version of it, from another."""
    models: tuple[str, ...] = ()
    """The names of the models in its configuration, which a fork may ask for."""


async def answer_roll_calls(connection: Connection, presence: Presence) -> Subscription:
    async def answer(message: BrokerMessage) -> None:
        await connection.publish(message.reply, json.encode(presence))

    return await connection.receive(subjects.ROLL_CALL, answer)


async def call_roll(connection: Connection) -> list[Presence]:
    """Lists the running workers, oldest first. One that is too busy to answer in time is missing."""
    present: list[Presence] = []

    async def note(message: BrokerMessage) -> None:
        if message.data:
            present.append(json.decode(message.data, type=Presence))

    subscription = await connection.receive(inbox := connection.new_inbox(), note)
    try:
        with as_unreachable():
            await connection.publish(subjects.ROLL_CALL, reply=inbox)
        await asyncio.sleep(_WAIT_SECONDS)
    finally:
        await subscription.unsubscribe()
    return sorted(present, key=lambda presence: presence.started)
