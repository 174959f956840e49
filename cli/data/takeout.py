"""`remit takeout`: all of a user's data as one JSON document."""

from pathlib import Path

import click

from ...client.takeout import new_private_file, write_takeout
from ..invocation import Invocation
from ..options import client_command
from ..runtime.session import with_client
from ..terminal import output
from ..terminal.sanitize import as_json


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@client_command
def takeout(invocation: Invocation, file: Path) -> None:
    """Write all your data to a JSON file."""
    with new_private_file(file) as out:
        counts = with_client(invocation, lambda client: write_takeout(client, client.user, out))
    if invocation.json:
        print(as_json({"file": str(file)} | counts))
    else:
        held = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
        output.say(("✓ ", "green"), output.line(f"Wrote {file} ({held}). It is not sealed."))
