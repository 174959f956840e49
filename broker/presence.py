"""Which workers are alive. They answer a roll call, so there is no record to go stale."""

import asyncio

from msgspec import Struct, json
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from . import subjects

_WAIT_SECONDS = 0.15


class Presence(Struct, frozen=True):
    worker: str
    device: str
    host: str
    started: int
    versions: dict[str, str]
    """Of each agent it serves."""
    file: str = ""
    file_version: str = ""
    """Digests that tell one configuration file, and one version of it, from another."""


async def answer_roll_calls(connection: Client, presence: Presence) -> Subscription:
    async def answer(message: Msg) -> None:
        await connection.publish(message.reply, json.encode(presence))

    return await connection.subscribe(subjects.ROLL_CALL, cb=answer)


async def call_roll(connection: Client) -> list[Presence]:
    """A worker that is too busy to answer in time is missing from the list."""
    present: list[Presence] = []

    async def note(message: Msg) -> None:
        if message.data:
            present.append(json.decode(message.data, type=Presence))

    subscription = await connection.subscribe(inbox := connection.new_inbox(), cb=note)
    try:
        await connection.publish(subjects.ROLL_CALL, reply=inbox)
        await asyncio.sleep(_WAIT_SECONDS)
    finally:
        await subscription.unsubscribe()
    return sorted(present, key=lambda presence: presence.started)
