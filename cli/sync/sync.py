"""`remit sync`: one exchange of changes with the device's server."""

import click
from msgspec import to_builtins

from ...actors.sync.device import Device
from ...broker.connection.address import LINK_FILE
from ...broker.home import Home
from ..invocation import Invocation
from ..options import client_command
from .device_session import on_device, print_result


@click.command()
@client_command
def sync(invocation: Invocation) -> None:
    """Exchange this device's changes with the server."""
    if not _sync(invocation):
        raise click.exceptions.Exit(1)


def _sync(invocation: Invocation) -> bool:
    """Sync once and print the outcome. Returns False if a change was refused."""
    outcome = on_device(invocation, Device.sync)
    lines = [f"Sent {outcome.sent} and received {outcome.received} changes."]
    if outcome.is_erased:
        Home.from_environment().remove(LINK_FILE)
        lines = ["Another device erased this user, and so has this one."]
    if outcome.restamped:
        lines.append(f"This device's clock was ahead, so {outcome.restamped} edits got the server's time.")
    lines += [f"Refused, and kept where it was written: {each.what}: {each.message}" for each in outcome.refused]
    print_result(invocation, to_builtins(outcome), "\n".join(lines))
    return not outcome.refused
