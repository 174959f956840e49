"""The commands that decide something. Each imports what it needs when it runs, to keep --help quick."""

from typing import Any

import click

from .invocation import F, Invocation
from .options import Amount, client, limit_option, owner_option


def _proposal_options(command: F) -> F:
    for option in (
        owner_option,
        click.option("--feedback", metavar="TEXT", help="What to tell the agent."),
        click.option("--all", "every", is_flag=True, help="All that this mission has pending for you."),
        click.argument("named", metavar="[PROPOSAL]...", nargs=-1),
        click.argument("id"),
    ):
        command = option(command)
    return command


def _fund_options(command: F) -> F:
    for option in (
        owner_option,
        click.option("--key", metavar="TEXT", help="Given again with the same key, the command has no further effect."),
        click.option("--steps", type=click.IntRange(min=1), metavar="N", help="Add this many steps."),
        click.option("--cost", type=Amount(10**9), metavar="AMOUNT", help="Add this much money."),
        click.option("--tokens", type=click.IntRange(min=1), metavar="N", help="Add this many tokens."),
        click.argument("id"),
    ):
        command = option(command)
    return command


@click.command()
@click.option("--owner", metavar="USER", help="Only in this user's missions.")
@limit_option(50)
@client
def inbox(invocation: Invocation, owner: str | None, limit: int) -> None:
    """List all that waits for you, oldest first."""
    from . import listing

    listing.inbox(invocation, limit, owner)


@click.command()
@_proposal_options
@click.option("--arguments", metavar="JSON", help="Make the call with these arguments instead.")
@client
def approve(invocation: Invocation, arguments: str | None, **given: Any) -> None:
    """Let proposed calls go ahead.

    PROPOSAL may be left out for a mission's first proposal.
    """
    from . import deciding

    deciding.decide(invocation, "approve", arguments=deciding.edited(arguments), **given)


@click.command()
@_proposal_options
@client
def reject(invocation: Invocation, **given: Any) -> None:
    """Refuse proposed calls.

    PROPOSAL may be left out for a mission's first proposal.
    """
    from . import deciding

    deciding.decide(invocation, "reject", **given)


@click.command()
@click.argument("id")
@click.argument("text", nargs=-1, required=True)
@click.option("--question", metavar="ID", help="Which question, as it was shown.")
@owner_option
@client
def answer(invocation: Invocation, id: str, text: tuple[str, ...], question: str | None, owner: str | None) -> None:
    """Answer an agent's question.

    --question may be left out for a mission's first question.

    For a call whose outcome is unknown, TEXT is "done", "not done" or "run again". For what a guardrail holds, it is
    "allow" or "block". For a parked task, it is "resume" or "give up".
    """
    from . import deciding

    deciding.answer(invocation, id, owner, question, " ".join(text))


@click.command("top-up")
@_fund_options
@client
def top_up(invocation: Invocation, **fields: Any) -> None:
    """Add to the budget of a mission that waits for more."""
    if not any(fields[key] for key in ("tokens", "cost", "steps")):
        raise click.UsageError("give --tokens, --cost or --steps")
    from . import deciding

    deciding.fund(invocation, "top_up", "Topped up.", **fields)


@click.command()
@_fund_options
@client
def retry(invocation: Invocation, **fields: Any) -> None:
    """Let a failed mission go on from its last good step."""
    from . import deciding

    deciding.fund(invocation, "retry", "Retrying.", **fields)


@click.command()
@click.argument("id")
@click.option("--task", metavar="ID", help="Cancel only this task and those below it.")
@client
def cancel(invocation: Invocation, id: str, task: str | None) -> None:
    """Cancel a mission, or one of its tasks."""
    from . import deciding

    deciding.cancel(invocation, id, task)
