"""`remit erase`."""

from contextlib import AsyncExitStack

import click

from ..base.json import Json
from ..broker.connection.address import ServerAddress
from ..broker.home import Home
from ..events.ids import SYSTEM, is_user
from ..telemetry.logs import configure_logs
from . import output, stopping
from .client import Broker, Client
from .invocation import Invocation
from .sanitize import as_json, one_line
from .session import with_broker, with_client
from .undoing import confirm

_KINDS = ("missions", "records", "schedules")


def erase(invocation: Invocation, id: str | None, owner: str | None, *, yes: bool) -> None:
    if not is_user(user := invocation.acting_user if owner is None else owner.strip()):
        raise click.UsageError("--owner is not a user's name")
    what = (
        f"all data of {user}" if id is None else f"{'record' if '/' in id else 'mission'} {one_line(id.strip(), 300)}"
    )
    if not yes:
        forks = " and any forks of it" if id and "/" not in id else ""
        confirm(f"Erase {what}{forks}, for good?", "nothing was erased")

    async def ask(client: Client) -> Json:
        while not (reply := await client.request("erase", id=id, everything=id is None))["done"]:
            pass
        return reply

    done = with_client(invocation, ask) if owner is None else _as_operator(invocation, user)
    if invocation.json:
        print(as_json(done))
    elif id is None and not any(done[kind] for kind in _KINDS):
        output.say(output.line(f"No missions, records or schedules are stored for {user}."))
    else:
        if id is None:
            what += f" ({', '.join(f'{kind}: {done[kind]:,}' for kind in _KINDS)})"
        elif done.get("forks"):
            what += f" and its forks ({', '.join(done['forks'])})"
        output.say(("✓ ", "green"), output.line(f"Erased {what}. Backups made before now still hold it."))


def _as_operator(invocation: Invocation, user: str) -> Json:
    from ..actors.admin.erasure import erase_user
    from ..actors.runtime import open_runtime

    home, settings = Home.from_environment(), invocation.settings(required=False)

    async def attempt(stack: AsyncExitStack, address: ServerAddress, _: Broker) -> Json:
        # A runtime, so that running missions stop even where no other process is up.
        runtime = await stack.enter_async_context(open_runtime(address, home, settings, name="erase", adopts=False))
        return {"user": user, "done": True} | await erase_user(runtime.deployment, user, SYSTEM)

    configure_logs(default_level="error")
    return stopping.run(with_broker(invocation, home, attempt))
