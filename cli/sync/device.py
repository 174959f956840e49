"""`remit device`: set up, list and remove a zero-knowledge user's devices, and share files among them."""

import dataclasses
import re
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from msgspec import to_builtins

from ...actors.admin.erasure import outwait_caches
from ...actors.sync.device import Device
from ...actors.sync.items import PAIRING_SECONDS
from ...actors.sync.sharing import MAX_FILE_BYTES, SharedFile, shared
from ...actors.sync.sharing import share as share_file
from ...api.devices import DevicesReply
from ...base.errors import RemitError
from ...broker.connection.address import LINK_FILE, ServerAddress, named_server
from ...broker.deployment import Deployment
from ...broker.home import Home
from ...broker.sync.device_config import DeviceConfig, read_device_config, write_link
from ...broker.sync.sync_state import SyncStore
from ...client.over_nats import NatsClient
from ...events.ids import checked_id
from .. import clocks
from ..invocation import Invocation
from ..options import client_command
from ..terminal import output
from ..terminal.sanitize import as_json
from .device_session import on_device, own_device_config, print_result, with_both_brokers, with_own_broker


def _new_device_options(command: Callable[..., Any]) -> Callable[..., Any]:
    server = click.option("--server", required=True, metavar="CONTEXT", help="Your NATS context, its file, or a URL.")
    name = click.option("--name", metavar="NAME", help="Its name on the server.  [default: the host's name]")
    return server(name(client_command(command)))


@click.group()
def device() -> None:
    """Keep your key on your devices, and off the server."""


@device.command()
@_new_device_options
def init(invocation: Invocation, server: str, name: str | None) -> None:
    """Make this home your first device, and print the recovery code."""
    _set_up(invocation, server, name, None)


@device.command()
@client_command
def pair(invocation: Invocation) -> None:
    """Print a code with which one more device can join."""
    code = on_device(invocation, Device.pair)
    text = f"On the new device, within {PAIRING_SECONDS // 60} minutes:\n  remit device join {code} --server CONTEXT"
    print_result(invocation, {"code": code}, text)


@device.command()
@click.argument("code", nargs=-1, required=True)
@_new_device_options
def join(invocation: Invocation, code: tuple[str, ...], server: str, name: str | None) -> None:
    """Make this home a device, with the code from `device pair`."""
    _set_up(invocation, server, name, "".join(code))


@device.command()
@_new_device_options
def recover(invocation: Invocation, server: str, name: str | None) -> None:
    """Make this home a device, with the recovery code.

    It asks for the code, or reads it from standard input.
    """
    _set_up(invocation, server, name, _ask_recovery_code(), is_recovery=True)


@device.command()
@client_command
def ls(invocation: Invocation) -> None:
    """List your devices, and what was refused."""

    async def work(deployment: Deployment, client: NatsClient) -> tuple[DevicesReply, str]:
        reply = await client.device_list()
        reply["refused"] += to_builtins(await SyncStore(deployment.streams, client.user).refusals())
        return reply, deployment.id

    found, this = with_both_brokers(invocation, own_device_config(invocation), work)
    if invocation.json:
        print(as_json({**found, "this": this}))
        return
    rows = [
        (
            each["device"],
            each["name"],
            "paired" if each["paired"] else "unpaired",
            "this" * (each["device"] == this),
        )
        for each in found["devices"]
    ]
    output.table(("device", "name", "state", ""), [[output.line(cell) for cell in row] for row in rows])
    for each in found["refused"]:
        at = clocks.phrase(each["at"])
        sender = f" from {each['device']}" if each["device"] else ""
        output.say(output.line(f"{at}  refused {each['what']}{sender}: {each['message']}"))


@device.command()
@click.argument("id", metavar="DEVICE")
@client_command
def unpair(invocation: Invocation, id: str) -> None:
    """Have the server refuse a device from now on."""
    id = checked_id(id.lower(), "the device")
    on_device(invocation, lambda device: device.unpair(id))
    text = f"Unpaired {id}. It still holds your key: if it was lost, have your NATS password changed too."
    print_result(invocation, {"device": id, "paired": False}, text)


@device.command()
@click.argument(
    "paths", metavar="FILES...", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@client_command
def share(invocation: Invocation, paths: tuple[Path, ...]) -> None:
    """Offer your agents' files to your other devices."""
    user, files = own_device_config(invocation).user, list[SharedFile]()
    for path in paths:
        with _inside(path).open("rb") as file:
            files.append(SharedFile(_inside(path).as_posix(), file.read(MAX_FILE_BYTES + 1)))

    async def work(deployment: Deployment) -> None:
        for file in files:
            await share_file(deployment, user, file)

    with_own_broker(invocation, work)
    print_result(
        invocation, {"files": [file.name for file in files]}, "After a sync, `remit device fetch` gets them elsewhere."
    )


@device.command()
@click.option("--replace", is_flag=True, help="Overwrite files that differ.")
@client_command
def fetch(invocation: Invocation, replace: bool) -> None:
    """Write the shared files into this folder."""
    user = own_device_config(invocation).user
    files = with_own_broker(invocation, lambda deployment: shared(deployment, user))
    try:
        wanted = {_inside(Path(file.name)): file.content for file in files}
        changed = [path for path, content in wanted.items() if not path.exists() or path.read_bytes() != content]
        if not replace and (differing := [str(path) for path in changed if path.exists()]):
            raise RemitError("conflict", f"these differ here: {', '.join(differing)}; --replace overwrites them")
        for path in changed:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(wanted[path])
    except OSError as error:
        raise RemitError("bad_request", f"cannot write {error.filename}: {error.strerror}") from None
    names = [path.as_posix() for path in changed]
    print_result(invocation, {"files": names}, f"Wrote {', '.join(names)}." if names else "Nothing is new.")


@device.command()
@click.confirmation_option(prompt="Erase all your data, on the server and on every device, for good?")
@client_command
def erase(invocation: Invocation) -> None:
    """Erase your user on the server and on every device."""

    async def act(device: Device) -> None:
        await device.erase_user()
        await outwait_caches()

    on_device(invocation, act)
    Home.from_environment().remove(LINK_FILE)
    print_result(
        invocation, {"erased": True}, "Erased here and on the server. Your other devices follow at their next sync."
    )


def _set_up(
    invocation: Invocation, server: str, name: str | None, code: str | None, *, is_recovery: bool = False
) -> None:
    """Make this home a device: without a code the user's first one, and with a code a further one.

    A home that is already a device of the same user only learns its server anew.
    """
    home, address = Home.from_environment(), _with_absolute_paths(named_server(server))
    user = address.remit_user if address.remit_user and invocation.user is None else invocation.acting_user
    if (known := read_device_config(home)) and (code is None or known.user != user):
        raise RemitError("conflict", f"this home is already a device of {known.user}")
    link = DeviceConfig(1, user, checked_id(name or (known.name if known else _host_name()), "the name"), address)

    async def work(deployment: Deployment, client: NatsClient) -> None:
        if code is None:
            device, recovery = await Device.first(deployment, client, link.name)
        else:
            device, recovery = await Device.join(deployment, client, link.name, code, is_recovery=is_recovery), None
        facts = {"user": user, "device": deployment.id} | ({"recovery_code": recovery} if recovery else {})
        text = f"This is now device {deployment.id} of {user}."
        if recovery:
            text += f"\nKeep this recovery code. It is shown once, and nobody can replace it:\n\n  {recovery}\n"
        print_result(invocation, facts, text)
        write_link(home, link)
        await device.sync()

    with_both_brokers(invocation, link, work)


def _host_name() -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", socket.gethostname().partition(".")[0]).strip("-") or "device"


def _ask_recovery_code() -> str:
    if sys.stdin.isatty():
        return click.prompt("Recovery code", hide_input=True, err=True)
    return sys.stdin.buffer.read(1000).decode(errors="replace")


def _with_absolute_paths(address: ServerAddress) -> ServerAddress:
    files = {key: getattr(address, key) for key in ("creds", "nkey", "cert", "key", "ca")}
    return dataclasses.replace(address, **{key: path and str(Path(path).absolute()) for key, path in files.items()})


def _inside(path: Path) -> Path:
    if not (whole := path.resolve()).is_relative_to(here := Path.cwd().resolve()):
        raise RemitError("bad_request", f"{path} is outside this folder")
    return whole.relative_to(here)
