"""`remit compare`: a fork beside its origin, step by step."""

from typing import Any

import click

from ..invocation import Invocation
from ..options import client_command, owner_option
from ..runtime.session import with_client
from ..terminal import mission_view, output
from ..terminal.sanitize import as_json
from .steps import answer_of, print_step_summary


@click.command()
@click.argument("id")
@owner_option
@client_command
def compare(invocation: Invocation, **target: Any) -> None:
    """Show a fork beside its origin."""
    found = with_client(invocation, lambda client: client.compare(**target))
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
                mission_view.spent(side["usage"]),
                answer_of(side["answer"]),
            )
            for name, side in sides.items()
        ],
    )
    for step in found["steps"]:
        shown = {"both": step["origin"]} if step["same"] else {"origin": step["origin"], "fork": step["fork"]}
        for name, taken in shown.items():
            if taken:
                print_step_summary(f"step {step['step']}, {name}", taken)
