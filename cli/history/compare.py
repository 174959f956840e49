"""`remit compare`: a fork beside its origin, step by step."""

import click
from msgspec import json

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
def compare(invocation: Invocation, **target: str | None) -> None:
    """Show a fork beside its origin."""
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
                answer_of(side),
            )
            for name, side in sides.items()
        ],
    )
    for step in found["steps"]:
        for name in ["origin"] if step["same"] else filter(step.get, sides):
            print_step_summary(f"step {step['step']}, {'both' if step['same'] else name}", step[name])
