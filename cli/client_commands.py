"""The commands that only look. Each imports what it needs when it runs, to keep --help quick."""

from pathlib import Path

import click

from .invocation import Invocation
from .options import client, limit_option, owner_option

_GROUPS = ("day", "user", "agent", "model")

_format_option = click.option(
    "--format", type=click.Choice(["jsonl", "csv"], case_sensitive=False), help="Export as JSON lines or CSV."
)


def _events(invocation: Invocation, verb: str, format: str | None, limit: int | None, **filters: str | None) -> None:
    from . import exporting, listing

    if format:
        exporting.events(invocation, format, verb, limit, filters)
    else:
        listing.events(invocation, verb, limit, filters)


@click.command()
@click.option("--state", metavar="STATE", help="Only missions in this state, such as input_required.")
@click.option("--agent", metavar="NAME", help="Only this agent's missions.")
@click.option("--owner", metavar="USER", help="This user's missions, if you audit them.")
@limit_option(50)
@client
def ls(invocation: Invocation, limit: int, **filters: str | None) -> None:
    """List your missions, newest first."""
    from . import listing

    listing.missions(invocation, limit, filters)


@click.command()
@click.argument("id")
@click.option("--step", type=click.IntRange(min=1), metavar="N", help="What the model was sent, and what it replied.")
@click.option("--at", type=click.IntRange(min=0), metavar="N", help="The task's state after this step.")
@click.option("--task", metavar="ID", help="With --step or --at: the task.  [default: t1, the first]")
@click.option("--save", metavar="NAME", help="Save this artifact.")
@click.option("--to", type=click.Path(path_type=Path), help="With --save: where.  [default: its name, in this folder]")
@owner_option
@client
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
    from . import showing

    if step:
        showing.step(invocation, target, task, step)
    elif at is not None:
        from . import travelling

        travelling.state(invocation, target, task, at)
    elif save is not None:
        showing.save(invocation, target, save, to)
    else:
        showing.mission(invocation, target)


@click.command()
@click.argument("id")
@click.option("--task", metavar="ID", help="This task's result.  [default: t1, the mission's]")
@owner_option
@client
def why(invocation: Invocation, **target: str | None) -> None:
    """Show what led to a mission's result, or to a record MODULE/ID."""
    from . import record_view, showing

    if "/" not in (id := target["id"] or ""):
        showing.provenance(invocation, target)
    elif target["task"]:
        raise click.UsageError("--task goes with a mission, not with a record")
    else:
        record_view.why(invocation, id, target["owner"])


@click.command()
@click.argument("id")
@owner_option
@_format_option
@limit_option(None)
@client
def log(invocation: Invocation, format: str | None, limit: int | None, **target: str | None) -> None:
    """List a mission's events."""
    _events(invocation, "log", format, limit, **target)


@click.command()
@click.option("--actor", metavar="ID", help="Caused by this actor, such as ada, user:ada or ai:cashflow.")
@click.option("--for", "--owner", "owner", metavar="USER", help="Done for this user.")
@click.option("--agent", metavar="NAME", help="In this agent's tasks.")
@click.option("--tool", metavar="NAME", help="About this tool.")
@click.option("--mission", metavar="ID", help="In this mission.")
@click.option("--type", metavar="TYPE", help="Of this type, such as proposal_decided.")
@click.option("--since", metavar="TIME", help="From this time on: 2h, yesterday, 2026-03-04.")
@click.option("--until", metavar="TIME", help="Before this time.")
@_format_option
@limit_option(None)
@client
def audit(invocation: Invocation, format: str | None, limit: int | None, **filters: str | None) -> None:
    """Show who did what, and for whom, across missions."""
    _events(invocation, "audit", format, limit, **filters)


@click.command()
@click.option("--by", metavar="LIST", multiple=True, help=f"Group by these.  [default: {','.join(_GROUPS)}]")
@click.option("--for", "--owner", "owner", metavar="USER", help="Spent for this user.")
@click.option("--agent", metavar="NAME", help="By this agent.")
@click.option("--model", metavar="NAME", help="On this model.")
@click.option("--since", metavar="TIME", help="From this day on: 7d, yesterday, 2026-03-04.")
@click.option("--until", metavar="TIME", help="Before this day.")
@_format_option
@client
def usage(invocation: Invocation, by: tuple[str, ...], format: str | None, **filters: str | None) -> None:
    """Report spending by day, user, agent and model."""
    from . import exporting, listing

    groups = [*dict.fromkeys(" ".join(by).lower().replace(",", " ").split() or _GROUPS)]
    if unknown := [group for group in groups if group not in _GROUPS]:
        raise click.UsageError(f"--by takes {', '.join(_GROUPS)}, and not {unknown[0][:80]!r}")
    if format:
        exporting.usage(invocation, format, {"by": groups, **filters})
    else:
        listing.usage(invocation, {"by": groups, **filters})


@click.command()
@click.argument("name", required=False)
@click.option("--skill", metavar="TEXT", help="Only those with these words in their skills, name or description.")
@client
def agents(invocation: Invocation, name: str | None, skill: str | None) -> None:
    """List the agents you may use, or show one in full."""
    from . import agent_view, listing

    if name:
        agent_view.show(invocation, name, skill)
    else:
        listing.agents(invocation, skill)
