"""Reading the whole journal with a progress bar, and printing what was found. It needs the deployment key."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import TypeVar

from rich.progress import Progress

from ...base.json import Json
from ...broker.connection.address import ServerAddress
from ...broker.connection.connect import connect
from ...broker.deployment import Deployment, open_deployment
from ...broker.home import Home
from ...client.over_nats import Broker
from ...projections.rebuild import OnProgress
from ..invocation import Invocation
from ..runtime import stopping
from ..runtime.session import with_broker
from ..terminal import output

T = TypeVar("T")


def show_findings(found: Json) -> None:
    for each in (*found["damaged"], *found["newer"]):
        kind = "record" if "record" in each else "mission"
        output.say(("✗ ", "red"), output.line(f"{kind} {each[kind]} of {each['user']}: {each['message']}"))
    for each in found["strays"]:
        output.say(("✗ ", "red"), f"message {each['sequence']} of {each['stream']} belongs to no task")
    if problem := found.get("checkpoint", {}).get("problem"):
        output.say(("✗ ", "red"), output.line(f"The checkpoint cannot be used: {problem['message']}"))
    checked = counts(found, "commits", "tasks", "missions")
    if found["ok"]:
        output.say(("✓ ", "green"), f"The journal is intact: {checked}.")
        if "checkpoint" in found:
            output.say(("✓ ", "green"), f"It accounts for the checkpoint's {counts(found['checkpoint'], 'tasks')}.")
    else:
        output.say(f"The journal did not verify. Checked: {checked}.")
    if found["removed"]:
        output.say(f"Missions that were removed and have a tombstone: {found['removed']:,}.")
    if found["without_key"]:
        output.say(f"Commits whose mission has no key, so that their content went unchecked: {found['without_key']:,}.")
    output.say(f"The signing root is {found['root']}")


def counts(found: Json, *plurals: str) -> str:
    return ", ".join(f"{found[noun]:,} {noun[:-1] if found[noun] == 1 else noun}" for noun in plurals)


def scan_journal(invocation: Invocation, doing: str, job: Callable[[Deployment, Home, OnProgress], Awaitable[T]]) -> T:
    """Open the deployment and run `job`, with a progress bar that is labelled `doing`."""
    home, console = Home.from_environment(), output.console(stderr=True)

    async def attempt(stack: AsyncExitStack, address: ServerAddress, _: Broker) -> T:
        connection = await connect(address, name="remit", forever=False)
        stack.push_async_callback(connection.close)
        deployment = await open_deployment(connection, home)
        stopping.collect_rarely()
        with Progress(console=console, transient=True, disable=not console.is_interactive) as progress:
            bar = progress.add_task(doing, total=None)
            return await job(deployment, home, lambda done, total: progress.update(bar, completed=done, total=total))

    return stopping.run(with_broker(invocation, home, attempt))
