"""`remit rotate-key`: replace the deployment key."""

from contextlib import AsyncExitStack

import click

from ...base.json import Json
from ...broker import key_rotation
from ...broker.connection.address import ServerAddress
from ...broker.home import Home
from ...client.over_nats import Broker
from ...telemetry.logs import configure_logs
from ..invocation import Invocation, config_option, json_option, pass_invocation
from ..runtime import stopping
from ..runtime.session import connect_as_service, with_broker
from ..terminal import output
from ..terminal.sanitize import as_json


@click.command("rotate-key")
@json_option
@config_option
@pass_invocation
def rotate_key(invocation: Invocation) -> None:
    """Replace the deployment key.

    Running workers and `serve` stop, and need the new key. It is made and stored in REMIT_HOME, or taken from
    REMIT_NEW_KEY. If it is interrupted, run it again.
    """
    home = Home.from_environment()

    async def attempt(stack: AsyncExitStack, address: ServerAddress, _: Broker) -> Json:
        return await key_rotation.rotate_key(await connect_as_service(stack, address), home)

    configure_logs(default_level="error")
    done = stopping.run(with_broker(invocation, home, attempt))
    if invocation.json:
        print(as_json(done))
        return
    output.say(("✓ ", "green"), "The deployment key is rotated. The old one is refused from now on.")
    output.say(output.line(f"Start workers and `serve` again with the key in {done['key_file'] or 'REMIT_NEW_KEY'}."))
    kept = f", which is kept in {done['old_key_file']}" if done["old_key_file"] else ""
    output.say(output.line(f"Backups made before now need the old key{kept}."))
    output.say(f"The signing root is now {done['root']}")
