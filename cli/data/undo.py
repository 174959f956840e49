"""`remit undo`: show the plan for taking back what a mission wrote, then apply it."""

import click
from msgspec import json

from ...api.time_travel import UndoActionReply, UndoReply
from ...client.over_nats import NatsClient
from ...events.edits import DELETED
from ..invocation import Invocation
from ..options import client_command, confirm_or_decline, yes_option
from ..runtime.session import with_client
from ..terminal import output
from ..terminal.sanitize import as_json

_SHOWN_CHARS = 300
_UNFINISHED = ("planned", "running", "failed")


@click.command()
@click.argument("id")
@click.option("--task", metavar="ID", help="Only this task and those below it.  [default: t1, the mission's]")
@click.option("--step", type=click.IntRange(min=0), metavar="N", help="Only this step of the task.")
@click.option("--force", is_flag=True, help="Overwrite what was edited since.")
@click.option("--dry-run", is_flag=True, help="Only show what would be undone.")
@yes_option
@client_command
def undo(invocation: Invocation, yes: bool, dry_run: bool, **request: str | int | None) -> int:
    """Take back what a mission wrote."""

    async def ask(client: NatsClient, **more: list[str]) -> UndoReply:
        # In chunks from the start: after a reply that was cut, `client.undo` would send the command again.
        return json.decode(await client.document("undo", **request, **more))

    found = with_client(invocation, ask)
    if not dry_run and (tokens := [action["token"] for action in found["actions"] if "token" in action]):
        if not yes:
            _show(found, stderr=True)
            confirm_or_decline("Undo what is planned?", "nothing was undone")
        needs_worker = any("inverse" in action and "token" in action for action in found["actions"])
        runs = () if needs_worker and invocation.has_settings else None
        found = with_client(invocation, lambda client: ask(client, apply=tokens), runs=runs)
    is_unfinished = not dry_run and any(action["state"] in _UNFINISHED for action in found["actions"])
    if invocation.json:
        print(as_json(found))
    else:
        _show(found, stderr=False)
        if is_unfinished:
            output.say(("Not all is undone. Repeat the command to go on with what is planned or running.", "yellow"))
    return int(is_unfinished)


def _show(found: UndoReply, *, stderr: bool) -> None:
    if not found["actions"]:
        output.say("It wrote nothing.", stderr=stderr)
    for action in found["actions"]:
        what = f"{action.get('record') or action.get('tool')} (task {action['task']}, call {action['call']})"
        output.say((f"{action['state'].replace('_', ' ')}: ", "bold"), output.line(what), stderr=stderr)
        for text in _details(action):
            output.say("  ", output.line(text, width=_SHOWN_CHARS), stderr=stderr)


def _details(action: UndoActionReply) -> list[str]:
    lines = [action["reason"]] if "reason" in action else []
    if "inverse" in action:
        lines.append(f"by its inverse, as mission {action['inverse']}")
    for each in action.get("changes", ()):
        over = f"over an edit by {each['overwrites']['id']}: " if "overwrites" in each else ""
        if each["field"] == DELETED:
            lines.append(over + ("delete the record" if each["to"] else "bring the record back"))
        else:
            lines.append(f"{over}{each['field']}: {as_json(each['now'])} → {as_json(each['to'])}")
    for each in action.get("kept", ()):
        name = "the record" if each["field"] == DELETED else each["field"]
        lines.append(f"{name} is kept: {each['by']['id']} has edited it since (--force overwrites that)")
    return lines
