"""`remit backup` and `restore`."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

import click

from ...actors.admin import restore as restoring
from ...base.errors import RemitError
from ...base.json import Json
from ...broker.backup.backup import write_backup
from ...broker.connection.address import find_server
from ...broker.connection.connect import connect
from ...broker.home import Home
from ...events.crypto.sealing import Key
from ...events.crypto.signing import Roots
from ...telemetry.logs import configure_logs
from ..invocation import Invocation, config_option, json_option, pass_invocation
from ..runtime import stopping
from ..runtime.session import with_deployment
from ..runtime.startup import start_broker
from ..terminal import output
from ..terminal.sanitize import as_json


@click.command()
@click.argument("path", metavar="FILE", type=click.Path(dir_okay=False, path_type=Path))
@json_option
@config_option
@pass_invocation
def backup(invocation: Invocation, path: Path) -> None:
    """Copy all stored data into a new file.

    It is safe while Remit runs. The file does not hold the deployment key, and is useless without it.
    """
    if path.exists():
        raise RemitError("conflict", f"{path} exists, and a backup never replaces a file: choose another name")

    with _file_errors(path), tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft-") as folder:
        (whole := Path(folder, "backup")).touch(mode=0o600)
        with whole.open("wb") as draft:
            copied = with_deployment(
                invocation, lambda stored: write_backup(stored, _key(Home.from_environment()), draft)
            )
            draft.flush()
            os.fsync(draft.fileno())
        whole.rename(path)  # So the name never stands for half a backup.
    made = {"file": str(path), "messages": copied.total(), "bytes": path.stat().st_size}
    if invocation.json:
        print(as_json(made))
    else:
        output.say(("✓ ", "green"), output.line(f"Wrote {made['messages']:,} messages to {path}."))
        output.say("It opens only with the deployment key. Keep a copy of that somewhere else.")


@click.command()
@click.argument("path", metavar="FILE", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--moved", is_flag=True, help="Nothing has run since the backup began: let open tasks go on.")
@click.option("--replace", is_flag=True, help="Delete the deployment that the broker holds.")
@json_option
@config_option
@pass_invocation
def restore(invocation: Invocation, path: Path, moved: bool, replace: bool) -> None:
    """Put a backup onto an empty broker.

    Open tasks come back parked, because they may have done more than the backup knows.
    """
    home = Home.from_environment()

    async def fill(checked: restoring.Backup) -> Json:
        async with AsyncExitStack() as stack:
            if (address := find_server(home)) is None:
                address, _ = await start_broker(stack, home, invocation.settings(required=False))
            connection = await connect(address, name="remit", forever=False)
            stack.push_async_callback(connection.close)
            return await restoring.restore(connection, home, checked, replace=replace, moved=moved)

    configure_logs(default_level="error")
    with _file_errors(path):
        file = path.open("rb")
    with file:
        with _file_errors(path):
            checked = restoring.check_backup(file, _key(home))
        done = stopping.run(fill(checked))
    if invocation.json:
        print(as_json(done))
        return
    output.say(("✓ ", "green"), f"Restored {done['messages']:,} messages from the backup of {done['began']}.")
    for outcome, text in (
        ("going_on", "Open tasks that go on: {:,}."),
        ("parked", "Parked tasks: {:,}. Each waits in its owner's `remit inbox` for 'resume' or 'give up'."),
        ("damaged", "Open tasks that were already damaged: {:,}. `remit verify` says where."),
    ):
        if count := done["tasks"][outcome]:
            output.say(text.format(count))


def _key(home: Home) -> Key:
    if (secret := home.deployment_key(create=False)) is None:
        advice = f"set REMIT_KEY, or copy deployment.key into {home.path}"
        raise RemitError("no_key", f"a backup opens only with its deployment key: {advice}")
    return Roots(secret).wrapping


@contextmanager
def _file_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RemitError("bad_file", f"cannot use {path}: {error.strerror or error}") from None
