"""Syncing a device again and again, for as long as `remit up` runs."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import structlog

from ...actors.sync.device import Device
from ...base.errors import RemitError
from ...broker.connection.address import LINK_FILE, ServerAddress
from ...broker.deployment import Deployment, open_deployment
from ...broker.home import Home
from ...broker.jetstream.reader import stop
from ...broker.sync.device_config import DeviceConfig
from ..runtime.session import connect_as_service
from .device_session import reach_server

log = structlog.get_logger()
_PAUSE_SECONDS, _OFFLINE_SECONDS = 2, 10


@asynccontextmanager
async def syncing_in_background(address: ServerAddress, home: Home, link: DeviceConfig) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        deployment = await open_deployment(await connect_as_service(stack, address), home)
        stack.push_async_callback(stop, asyncio.create_task(_sync_forever(deployment, home, link)))
        yield


async def _sync_forever(deployment: Deployment, home: Home, link: DeviceConfig) -> None:
    trouble = ""
    while True:
        try:
            async with AsyncExitStack() as stack:
                device = await Device.open(deployment, await reach_server(stack, link), link.name)
                while not (outcome := await device.sync()).is_erased:
                    trouble = ""
                    for each in outcome.refused:
                        log.warning("sync refused a change", what=each.what, cause=each.message)
                    await asyncio.sleep(_PAUSE_SECONDS)
            home.remove(LINK_FILE)
            log.warning("another device erased this user, and so has this one")
            return
        except Exception as error:
            cause = error.message if isinstance(error, RemitError) else type(error).__name__
            if cause != trouble:
                log.warning("cannot sync, and will keep trying", cause=(trouble := cause))
        await asyncio.sleep(_OFFLINE_SECONDS)
