"""`remit show --at`, `fork` and `compare`."""

import secrets

import click
from msgspec import json

from ..base.errors import RemitError
from ..base.json import Json
from ..events.ids import checked_id
from . import mission_view, output, running
from .invocation import Invocation
from .sanitize import as_json
from .session import with_client

_SHOWN_CHARS = 400


def state(invocation: Invocation, target: Json, task: str | None, at: int) -> None:
    found = json.decode(with_client(invocation, lambda client: client.document("state", **target, task=task, at=at)))
    if invocation.json:
        print(as_json(found))
        return
    output.say(output.line("Task {task} ({agent}) after step {step}".format_map(found), "bold"))
    budget, workflow = found["budget"], found["workflow"]
    output.facts(
        {
            "state": output.state_word(found["state"]),
            "spent": f"{mission_view.spent({'usage': budget})}; the limit is {budget['limits']['tokens']:,} tokens",
            "files": ", ".join(found["files"]),
            "proposals": ", ".join(f"{each['id']} ({each['tool']})" for each in found["proposals"]),
            "questions": ", ".join(f"{each['id']} ({each['text']})" for each in found["questions"]),
            "nodes": ", ".join(workflow["nodes"]) if workflow else "",
            "answer": _answer(found),
        }
    )
    for step in found["steps"]:
        _print_step(f"step {step['step']}", step)
    if workflow:
        output.say("\n", ("the state that these nodes were given", "bold cyan"))
        output.say(output.quoted(as_json(workflow["state"], indent=2)))


def fork(invocation: Invocation, request: Json, *, yes: bool) -> int:
    origin, id = checked_id(request["id"]), checked_id(request["new_id"] or secrets.token_hex(5))
    source = f"task {checked_id(request['task'], 'task')} of {origin}" if request["task"] else origin
    question = f"Start a new mission from step {request['at']} of {source}? It calls models and tools."
    if not (yes or click.confirm(question, err=True)):
        raise RemitError("declined", "nothing was started")
    with_client(invocation, lambda client: client.request("fork", **request | {"new_id": id}))
    code = running.run(invocation, id, None, waits=False)
    if not invocation.json:
        output.say(output.line(f"Beside its origin: {invocation.command('compare', id)}", "dim"), stderr=True)
    return code


def compare(invocation: Invocation, target: Json) -> None:
    found = json.decode(with_client(invocation, lambda client: client.document("compare", **target)))
    if invocation.json:
        print(as_json(found))
        return
    sides = {name: found[name] for name in ("origin", "fork")}
    output.table(
        ("", "ID", "STATE", "STEPS", f"SPENT AFTER STEP {found['at']}", "ANSWER"),
        [
            (
                name,
                side["id"],
                output.state_word(side["state"]),
                str(side["steps"]),
                mission_view.spent(side),
                _answer(side),
            )
            for name, side in sides.items()
        ],
    )
    for step in found["steps"]:
        for name in ["origin"] if step["same"] else filter(step.get, sides):
            _print_step(f"step {step['step']}, {'both' if step['same'] else name}", step[name])


def _answer(found: Json) -> str:
    return (found["answer"]["error"] or found["answer"]["text"]) if found["answer"] else ""


def _print_step(label: str, step: Json) -> None:
    output.say("\n", (label, "bold cyan"))
    if step["text"]:
        output.say("  ", output.line(step["text"], width=_SHOWN_CHARS))
    for call in step["calls"]:
        asked = f"{call['id']} {call['node'] or call['tool']}({as_json(call['arguments'])})"
        gave = f"{call['outcome']}: {call['result']}" if call["outcome"] else call["status"]
        output.say("  → ", output.line(asked, width=_SHOWN_CHARS), "\n    ", output.line(gave, "dim", _SHOWN_CHARS))
