"""`remit replay`: check today's code against a recorded mission."""

import asyncio
from pathlib import Path

import click

from ...actors.time_travel.replaying import replay_export
from ...base.errors import RemitError
from ...events.ids import is_id
from ...projections.audit.export_file import Export, load_export
from ...telemetry.logs import configure_logs
from ..invocation import DIFFERENCE_FOUND, Invocation
from ..options import client_command, owner_option
from ..runtime.session import with_client
from ..terminal import output
from ..terminal.sanitize import as_json

_SHOWN_CHARS = 1000


@click.command()
@click.argument("source", metavar="ID|FILE")
@click.option("--strict", is_flag=True, help="Count a changed prompt or model as a difference.")
@owner_option
@client_command
def replay(invocation: Invocation, source: str, strict: bool, owner: str | None) -> int:
    """Check that today's code decides as a recorded mission did."""
    configure_logs(default_level="error")
    settings = invocation.settings(required=True)
    found = asyncio.run(replay_export(_load(invocation, source, owner), settings, strict=strict))
    if invocation.json:
        print(as_json(found))
    elif difference := found["difference"]:
        place = "task {task} ({agent}), step {step}".format_map(difference)
        output.say(("✗ ", "red"), output.line(f"Mission {found['mission']} differs in {place}."))
        output.facts(
            {name: output.line(difference[name], width=_SHOWN_CHARS) for name in ("recorded", "now", "reason")}
        )
    else:
        output.say(("✓ ", "green"), f"Mission {found['mission']} replays the same: {found['decisions']} decisions.")
        for prompt in found["changed_prompts"]:
            changed = f"Changed for {prompt['agent']}: {', '.join(prompt['changed'])}."
            output.say(output.line(f"{changed} A model may now reply otherwise; `remit fork` tries that.", "yellow"))
    return 0 if found["ok"] else DIFFERENCE_FOUND


def _load(invocation: Invocation, source: str, owner: str | None) -> Export:
    if is_id(source.strip()) and not Path(source).is_file():
        return load_export(with_client(invocation, lambda client: client.export(id=source, owner=owner, content=True)))
    try:
        with Path(source).open("rb") as file:
            return load_export(file)
    except OSError as error:
        raise RemitError("bad_file", f"cannot read {source}: {error.strerror}") from None
