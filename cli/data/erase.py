"""`remit erase`: destroy the key of a mission, a record or a user."""

from contextlib import AsyncExitStack
from typing import cast

import click

from ...api.erasure import EraseReply
from ...broker.connection.address import ServerAddress
from ...broker.home import Home
from ...client.over_nats import Broker, NatsClient
from ...events.ids import SYSTEM, is_user
from ...telemetry.logs import configure_logs
from ..invocation import Invocation
from ..options import client_command, confirm_or_decline, yes_option
from ..runtime import stopping
from ..runtime.session import with_broker, with_client
from ..terminal import output
from ..terminal.sanitize import as_json, one_line


@click.command()
@click.argument("id", metavar="[ID|MODULE/ID]", required=False)
@click.option("--everything", is_flag=True, help="All your missions, records and schedules, and your key.")
@click.option("--owner", metavar="USER", help="With --everything: another user's. Needs the deployment key.")
@yes_option
@client_command
def erase(invocation: Invocation, id: str | None, everything: bool, owner: str | None, yes: bool) -> None:
    """Destroy the key of a mission, a record or a user."""
    if everything == (id is not None):
        raise click.UsageError("give a mission's ID, a record as MODULE/ID, or --everything")
    if owner is not None and not everything:
        raise click.UsageError("--owner goes with --everything")
    if not is_user(user := invocation.acting_user if owner is None else owner.strip()):
        raise click.UsageError("--owner is not a user's name")
    what = (
        f"all data of {user}" if id is None else f"{'record' if '/' in id else 'mission'} {one_line(id.strip(), 300)}"
    )
    if not yes:
        forks = " and any forks of it" if id and "/" not in id else ""
        confirm_or_decline(f"Erase {what}{forks}, for good?", "nothing was erased")

    async def ask(client: NatsClient) -> EraseReply:
        while not (reply := await client.erase(id=id, everything=id is None))["done"]:
            pass
        return reply

    done = with_client(invocation, ask) if owner is None else _as_operator(invocation, user)
    counts = {kind: done.get(kind, 0) for kind in ("missions", "records", "schedules")}
    if invocation.json:
        print(as_json(done))
    elif id is None and not any(counts.values()):
        output.say(output.line(f"No missions, records or schedules are stored for {user}."))
    else:
        if id is None:
            what += f" ({', '.join(f'{kind}: {count:,}' for kind, count in counts.items())})"
        elif forks := done.get("forks"):
            what += f" and its forks ({', '.join(forks)})"
        output.say(("✓ ", "green"), output.line(f"Erased {what}. Backups made before now still hold it."))


def _as_operator(invocation: Invocation, user: str) -> EraseReply:
    from ...actors.admin.erasure import erase_user
    from ...actors.runtime import open_runtime

    home, settings = Home.from_environment(), invocation.settings(required=False)

    async def attempt(stack: AsyncExitStack, address: ServerAddress, _: Broker) -> EraseReply:
        # A runtime, so that running missions stop even where no other process is up.
        runtime = await stack.enter_async_context(open_runtime(address, home, settings, name="erase", adopts=False))
        return cast(EraseReply, {"user": user, "done": True} | await erase_user(runtime.deployment, user, SYSTEM))

    configure_logs(default_level="error")
    return stopping.run(with_broker(invocation, home, attempt))
