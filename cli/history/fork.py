"""`remit fork`: go on from a step of a mission, as a new mission."""

import secrets

import click

from ...base.errors import RemitError
from ...base.json import Json
from ...events.ids import checked_id
from ..invocation import Invocation
from ..missions.run import run_mission
from ..options import client_command
from ..runtime.session import with_client
from ..terminal import output


@click.command()
@click.argument("id")
@click.option("--at", type=click.IntRange(min=0), default=0, metavar="N", help="Go on after this step.  [default: 0]")
@click.option("--task", metavar="ID", help="Fork this task alone.  [default: t1, the mission's]")
@click.option("--model", metavar="NAME", help="With this model of the configuration.")
@click.option("--instructions", metavar="TEXT", help="With these in place of the agent's.")
@click.option("--result", multiple=True, metavar="CALL=TEXT", help="Another result for a call, tool or node of step N.")
@click.option("--id", "new_id", metavar="ID", help="The fork's id.  [default: a new one]")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@client_command
def fork(invocation: Invocation, result: tuple[str, ...], yes: bool, **request: str | int | None) -> int:
    """Go on from a step of a mission, as a new mission."""
    if not all("=" in each for each in result):
        raise click.UsageError("--result takes CALL=TEXT, as in --result '2.1=No invoices.'")
    if len(results := dict(each.split("=", 1) for each in result)) < len(result):
        raise click.UsageError("--result names the same call twice")
    return _fork(invocation, {**request, "results": results}, yes=yes)


def _fork(invocation: Invocation, request: Json, *, yes: bool) -> int:
    origin, id = checked_id(request["id"]), checked_id(request["new_id"] or secrets.token_hex(5))
    source = f"task {checked_id(request['task'], 'task')} of {origin}" if request["task"] else origin
    question = f"Start a new mission from step {request['at']} of {source}? It calls models and tools."
    if not (yes or click.confirm(question, err=True)):
        raise RemitError("declined", "nothing was started")
    request["new_id"] = id
    with_client(invocation, lambda client: client.fork(**request))
    code = run_mission(invocation, id, None, waits=False)
    if not invocation.json:
        output.say(output.line(f"Beside its origin: {invocation.command('compare', id)}", "dim"), stderr=True)
    return code
