"""`remit undo`."""

import sys

import click
from msgspec import json

from ..base.errors import RemitError
from ..base.json import Json
from ..events.edits import DELETED
from . import output
from .client import Client
from .invocation import Invocation
from .sanitize import as_json
from .session import with_client

_SHOWN_CHARS = 300
_UNFINISHED = ("planned", "running", "failed")


def confirm(question: str, declined: str) -> None:
    if not sys.stdin.isatty():
        raise click.UsageError("there is no terminal to ask at: give --yes")
    if not click.confirm(question, err=True):
        raise RemitError("declined", declined)


def undo(invocation: Invocation, request: Json, *, yes: bool, dry_run: bool) -> int:
    async def ask(client: Client, **more: list[str]) -> Json:
        return json.decode(await client.document("undo", **request, **more))

    found = with_client(invocation, ask)
    if not dry_run and (tokens := [action["token"] for action in found["actions"] if "token" in action]):
        if not yes:
            _show(found, stderr=True)
            confirm("Undo what is planned?", "nothing was undone")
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


def _show(found: Json, *, stderr: bool) -> None:
    if not found["actions"]:
        output.say("It wrote nothing.", stderr=stderr)
    for action in found["actions"]:
        what = f"{action.get('record') or action['tool']} (task {action['task']}, call {action['call']})"
        output.say((f"{action['state'].replace('_', ' ')}: ", "bold"), output.line(what), stderr=stderr)
        for text in _details(action):
            output.say("  ", output.line(text, width=_SHOWN_CHARS), stderr=stderr)


def _details(action: Json) -> list[str]:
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
