"""Running a command on a device, connected both to the home's own broker and to the user's server."""

import dataclasses
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import TypeVar

from ...actors.sync.device import Device
from ...base.errors import RemitError
from ...base.json import Json
from ...broker import embedded_files, subjects
from ...broker.connection.address import embedded_address
from ...broker.connection.connect import connect
from ...broker.deployment import Deployment, open_deployment
from ...broker.home import Home
from ...broker.sync.device_config import DeviceConfig, read_device_config
from ...client.over_nats import NatsClient
from ...telemetry.logs import configure_logs
from ..invocation import Invocation
from ..runtime import stopping
from ..runtime.session import connect_as_service
from ..runtime.startup import start_broker
from ..terminal.sanitize import as_json, inert

T = TypeVar("T")


def print_result(invocation: Invocation, facts: Json, text: str) -> None:
    """Print `facts` with --json, and else `text`."""
    print(as_json(facts) if invocation.json else inert(text), flush=True)


def own_device_config(invocation: Invocation) -> DeviceConfig:
    """Return this home's device configuration. Fails unless it is a device of the acting user."""
    if (link := read_device_config(home := Home.from_environment())) is None:
        raise RemitError("not_found", f"{home.path} is not a device: see `remit device --help`")
    if invocation.acting_user != link.user:
        raise RemitError("forbidden", f"this is a device of {link.user}, not of {invocation.acting_user}")
    return link


def on_device(invocation: Invocation, act: Callable[[Device], Awaitable[T]]) -> T:
    """Open this home's device, and run `act` on it."""
    link = own_device_config(invocation)

    async def work(deployment: Deployment, client: NatsClient) -> T:
        return await act(await Device.open(deployment, client, link.name))

    return with_both_brokers(invocation, link, work)


def with_both_brokers(
    invocation: Invocation, link: DeviceConfig, work: Callable[[Deployment, NatsClient], Awaitable[T]]
) -> T:
    """Run `work` with the home's own deployment and a client of the user's server."""

    async def with_server(deployment: Deployment) -> T:
        if set(embedded_address(Home.from_environment()).urls) & set(link.server.urls):
            raise RemitError("conflict", "this home is the server's own: set REMIT_HOME to a folder for the device")
        async with AsyncExitStack() as stack:
            return await work(deployment, await reach_server(stack, link))

    return with_own_broker(invocation, with_server)


def with_own_broker(invocation: Invocation, work: Callable[[Deployment], Awaitable[T]]) -> T:
    """Run `work` on the home's embedded broker, whatever NATS_URL says: the user's key must never reach another."""
    home = Home.from_environment()

    async def attempt() -> T:
        async with AsyncExitStack() as stack:
            if embedded_files.is_running(home):
                address = embedded_address(home)
            else:
                address, _ = await start_broker(stack, home, invocation.settings(required=False))
            return await work(await open_deployment(await connect_as_service(stack, address), home))

    configure_logs(default_level="error")
    return stopping.run(attempt())


async def reach_server(stack: AsyncExitStack, link: DeviceConfig) -> NatsClient:
    address = dataclasses.replace(link.server, inbox_prefix=link.server.inbox_prefix or subjects.inbox(link.user))
    connection = await connect(address, name="remit device", forever=False)
    stack.push_async_callback(connection.close)
    return NatsClient(connection, link.user, "remote")
