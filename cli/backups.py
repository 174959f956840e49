"""`remit backup` and `restore`."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

from ..actors.admin import restore as restoring
from ..base.errors import RemitError
from ..base.json import Json
from ..broker.backup.backup import write_backup
from ..broker.connection.address import find_server
from ..broker.connection.connect import connect
from ..broker.home import Home
from ..events.crypto.sealing import Key
from ..events.crypto.signing import Roots
from ..telemetry.logs import configure_logs
from . import output, services, stopping
from .invocation import Invocation
from .sanitize import as_json
from .session import with_deployment


def backup(invocation: Invocation, path: Path) -> None:
    if path.exists():
        raise RemitError("conflict", f"{path} exists, and a backup never replaces a file: choose another name")

    with _explained(path), tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft-") as folder:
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


def restore(invocation: Invocation, path: Path, *, moved: bool, replace: bool) -> None:
    home = Home.from_environment()

    async def fill(checked: restoring.Backup) -> Json:
        async with AsyncExitStack() as stack:
            if (address := find_server(home)) is None:
                address, _ = await services.start_broker(stack, home, invocation.settings(required=False))
            connection = await connect(address, name="remit", forever=False)
            stack.push_async_callback(connection.close)
            return await restoring.restore(connection, home, checked, replace=replace, moved=moved)

    configure_logs(default_level="error")
    with _explained(path):
        file = path.open("rb")
    with file:
        with _explained(path):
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
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RemitError("bad_file", f"cannot use {path}: {error.strerror or error}") from None
