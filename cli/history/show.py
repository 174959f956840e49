"""`remit show`: a mission, one of its steps, its state after a step, or one of its artifacts."""

from pathlib import Path

import click

from ...api.mission_replies import Mission
from ...base.errors import RemitError
from ...base.json import Json
from ...client.over_nats import NatsClient
from ..invocation import Invocation
from ..options import client_command, owner_option
from ..runtime.session import with_client
from ..terminal import mission_view, output
from ..terminal.progress import MissionProgress
from ..terminal.sanitize import as_json
from .steps import answer_of, print_step_summary

_EVENTS_READ = 2000


@click.command()
@click.argument("id")
@click.option("--step", type=click.IntRange(min=1), metavar="N", help="What the model was sent, and what it replied.")
@click.option("--at", type=click.IntRange(min=0), metavar="N", help="The task's state after this step.")
@click.option("--task", metavar="ID", help="With --step or --at: the task.  [default: t1, the first]")
@click.option("--save", metavar="NAME", help="Save this artifact or input file.")
@click.option("--to", type=click.Path(path_type=Path), help="With --save: where.  [default: its name, in this folder]")
@owner_option
@client_command
def show(
    invocation: Invocation,
    step: int | None,
    at: int | None,
    task: str | None,
    save: str | None,
    to: Path | None,
    **target: str | None,
) -> None:
    """Show a mission, one of its steps, or save an artifact."""
    if (task and not step and at is None) or (to and save is None) or [step, at, save].count(None) < 2:
        raise click.UsageError("give either --step or --at, with or without --task, or --save, with or without --to")
    if step:
        _show_step(invocation, target | {"task": task}, step)
    elif at is not None:
        _show_state(invocation, target | {"task": task}, at)
    elif save is not None:
        _save_artifact(invocation, target, save, to)
    else:
        _show_mission(invocation, target)


def _show_mission(invocation: Invocation, target: Json) -> None:
    progress = MissionProgress()

    async def read(client: NatsClient) -> Mission:
        found = await client.get(**target)
        if not (invocation.json or "restricted" in found):
            async for page in client.log.pages(_EVENTS_READ, **target):
                progress.recall(page["events"])
        return found

    found = with_client(invocation, read)
    if invocation.json:
        print(as_json(found))
    else:
        mission_view.print_mission(invocation, found, progress)


def _show_step(invocation: Invocation, target: Json, number: int) -> None:
    found = with_client(invocation, lambda client: client.step(**target, step=number))
    if invocation.json:
        print(as_json(found))
    else:
        mission_view.print_step(found)


def _save_artifact(invocation: Invocation, target: Json, name: str, to: Path | None) -> None:
    try:
        path = with_client(invocation, lambda client: client.download(**target, name=name, to=to or Path()))
    except RemitError as error:
        if error.code != "cannot_write":
            raise
        raise RemitError(error.code, f"{error.message}; --to names another place") from None
    size = path.stat().st_size
    if invocation.json:
        print(as_json({"path": str(path), "size": size}))
    else:
        output.say(output.line(f"Saved {path} ({size:,} bytes)."))


def _show_state(invocation: Invocation, target: Json, at: int) -> None:
    found = with_client(invocation, lambda client: client.state(**target, at=at))
    if invocation.json:
        print(as_json(found))
        return
    output.say(output.line(f"Task {found['task']} ({found['agent']}) after step {found['step']}", "bold"))
    budget, workflow = found["budget"], found["workflow"]
    output.facts(
        {
            "state": output.state_word(found["state"]),
            "spent": f"{mission_view.spent(budget)}; the limit is {budget['limits']['tokens']:,} tokens",
            "files": ", ".join(found["files"]),
            "proposals": ", ".join(f"{each['id']} ({each['tool']})" for each in found["proposals"]),
            "questions": ", ".join(f"{each['id']} ({each['text']})" for each in found["questions"]),
            "nodes": ", ".join(workflow["nodes"]) if workflow else "",
            "answer": answer_of(found["answer"]),
        }
    )
    for step in found["steps"]:
        print_step_summary(f"step {step['step']}", step)
    if workflow:
        output.say("\n", ("the state that these nodes were given", "bold cyan"))
        output.say(output.quoted(as_json(workflow["state"], indent=2)))
