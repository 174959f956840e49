"""`remit device` and `remit sync`."""

import dataclasses
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TypeVar

import click
from msgspec import to_builtins

from ..actors.admin.erasure import outwait_caches
from ..actors.sync.device import Device
from ..actors.sync.items import PAIRING_SECONDS
from ..base.errors import RemitError
from ..base.json import Json
from ..broker import embedded_files
from ..broker.connection.address import LINK_FILE, ServerAddress, embedded_address, named_server
from ..broker.deployment import Deployment, open_deployment
from ..broker.home import Home
from ..broker.sync.device_config import DeviceConfig, read_device_config, write_link
from ..broker.sync.sync_state import SyncStore
from ..events.ids import checked_id
from ..telemetry.logs import configure_logs
from . import clocks, output, services, stopping
from .client import Client
from .invocation import Invocation
from .sanitize import as_json, inert
from .session import connect_as_service
from .syncing import reach_server

T = TypeVar("T")


def set_up(
    invocation: Invocation, server: str, name: str | None, code: str | None, *, is_recovery: bool = False
) -> None:
    """Without a code, as the first device. With one, a device of the same user only learns its server anew."""
    home, address = Home.from_environment(), _from_anywhere(named_server(server))
    user = address.remit_user if address.remit_user and invocation.user is None else invocation.acting_user
    if (known := read_device_config(home)) and (code is None or known.user != user):
        raise RemitError("conflict", f"this home is already a device of {known.user}")
    link = DeviceConfig(1, user, checked_id(name or "device", "the name"), address)

    async def work(deployment: Deployment, client: Client) -> None:
        if code is None:
            device, recovery = await Device.first(deployment, client, link.name)
        else:
            device, recovery = await Device.join(deployment, client, link.name, code, is_recovery=is_recovery), None
        facts = {"user": user, "device": deployment.id} | ({"recovery_code": recovery} if recovery else {})
        text = f"This is now device {deployment.id} of {user}."
        if recovery:
            text += f"\nKeep this recovery code. It is shown once, and nobody can replace it:\n\n  {recovery}\n"
        tell(invocation, facts, text)
        write_link(home, link)
        await device.sync()

    _on_both(invocation, link, work)


def ask_recovery_code() -> str:
    if sys.stdin.isatty():
        return click.prompt("Recovery code", hide_input=True, err=True)
    return sys.stdin.buffer.read(1000).decode(errors="replace")


def pair(invocation: Invocation) -> None:
    code = on_device(invocation, Device.pair)
    text = f"On the new device, within {PAIRING_SECONDS // 60} minutes:\n  remit device join {code} --server CONTEXT"
    tell(invocation, {"code": code}, text)


def unpair(invocation: Invocation, id: str) -> None:
    id = checked_id(id.lower(), "the device")
    on_device(invocation, lambda device: device.unpair(id))
    text = f"Unpaired {id}. It still holds your key: if it was lost, have your NATS password changed too."
    tell(invocation, {"device": id, "paired": False}, text)


def erase(invocation: Invocation) -> None:
    async def act(device: Device) -> None:
        await device.erase_user()
        await outwait_caches()

    on_device(invocation, act)
    Home.from_environment().remove(LINK_FILE)
    tell(invocation, {"erased": True}, "Erased here and on the server. Your other devices follow at their next sync.")


def sync(invocation: Invocation) -> bool:
    """False if something was refused."""
    outcome = on_device(invocation, Device.sync)
    lines = [f"Sent {outcome.sent} and received {outcome.received} changes."]
    if outcome.is_erased:
        Home.from_environment().remove(LINK_FILE)
        lines = ["Another device erased this user, and so has this one."]
    if outcome.restamped:
        lines.append(f"This device's clock was ahead, so {outcome.restamped} edits got the server's time.")
    lines += [f"Refused, and kept where it was written: {each.what}: {each.message}" for each in outcome.refused]
    tell(invocation, to_builtins(outcome), "\n".join(lines))
    return not outcome.refused


def show(invocation: Invocation) -> None:
    async def work(deployment: Deployment, client: Client) -> Json:
        reply, here = await client.request("device_list"), await SyncStore(deployment.streams, client.user).refusals()
        return reply | {"this": deployment.id, "refused": [*reply["refused"], *to_builtins(here)]}

    found = _on_both(invocation, own_link(invocation), work)
    if invocation.json:
        print(as_json(found))
        return
    rows = [
        (
            each["device"],
            each["name"],
            "paired" if each["paired"] else "unpaired",
            "this" * (each["device"] == found["this"]),
        )
        for each in found["devices"]
    ]
    output.table(("device", "name", "state", ""), [[output.line(cell) for cell in row] for row in rows])
    for each in found["refused"]:
        at = clocks.phrase(each["at"])
        sender = f" from {each['device']}" if each["device"] else ""
        output.say(output.line(f"{at}  refused {each['what']}{sender}: {each['message']}"))


def tell(invocation: Invocation, facts: Json, text: str) -> None:
    print(as_json(facts) if invocation.json else inert(text), flush=True)


def _from_anywhere(address: ServerAddress) -> ServerAddress:
    files = {key: getattr(address, key) for key in ("creds", "nkey", "cert", "key", "ca")}
    return dataclasses.replace(address, **{key: path and str(Path(path).absolute()) for key, path in files.items()})


def own_link(invocation: Invocation) -> DeviceConfig:
    if (link := read_device_config(home := Home.from_environment())) is None:
        raise RemitError("not_found", f"{home.path} is not a device: see `remit device --help`")
    if invocation.acting_user != link.user:
        raise RemitError("forbidden", f"this is a device of {link.user}, not of {invocation.acting_user}")
    return link


def on_device(invocation: Invocation, act: Callable[[Device], Awaitable[T]]) -> T:
    link = own_link(invocation)

    async def work(deployment: Deployment, client: Client) -> T:
        return await act(await Device.open(deployment, client, link.name))

    return _on_both(invocation, link, work)


def _on_both(invocation: Invocation, link: DeviceConfig, work: Callable[[Deployment, Client], Awaitable[T]]) -> T:
    async def with_server(deployment: Deployment) -> T:
        if set(embedded_address(Home.from_environment()).urls) & set(link.server.urls):
            raise RemitError("conflict", "this home is the server's own: set REMIT_HOME to a folder for the device")
        async with AsyncExitStack() as stack:
            return await work(deployment, await reach_server(stack, link))

    return with_own_broker(invocation, with_server)


def with_own_broker(invocation: Invocation, work: Callable[[Deployment], Awaitable[T]]) -> T:
    """The home's embedded one, whatever NATS_URL says: the user's key must never reach another."""
    home = Home.from_environment()

    async def attempt() -> T:
        async with AsyncExitStack() as stack:
            if embedded_files.is_running(home):
                address = embedded_address(home)
            else:
                address, _ = await services.start_broker(stack, home, invocation.settings(required=False))
            return await work(await open_deployment(await connect_as_service(stack, address), home))

    configure_logs(default_level="error")
    return stopping.run(attempt())
