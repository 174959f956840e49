"""`remit schedule`. Each command imports what it needs when it runs, to keep --help quick."""

import secrets
from typing import Any

import click

from .invocation import Invocation
from .options import Amount, client, limit_option

_LIMITS = ("tokens", "cost", "seconds", "steps")
_owner_option = click.option("--owner", metavar="USER", help="This user's, if you audit them.")


@click.group()
def schedule() -> None:
    """Run missions at set times, or on a trigger."""


@schedule.command()
@click.argument("id")
@click.argument("agent")
@click.argument("objective", nargs=-1, required=True)
@click.option("--at", metavar="TIME", help="Once: 'tomorrow 9am', 'in 2 hours', '2027-03-04 09:30'.")
@click.option("--every", metavar="LENGTH", help="At an interval: 15m, '2 hours'.")
@click.option("--daily", metavar="TIME", help="Each day: 02:30, 9am.")
@click.option("--weekly", metavar="DAYS_TIME", help="On these days: 'mon,thu 18:30'.")
@click.option("--cron", metavar="EXPRESSION", help="By five cron fields: '30 2 * * mon-fri'.")
@click.option("--zone", metavar="NAME", help="The time zone, such as Europe/Berlin.  [default: yours]")
@click.option("--subject", metavar="NAME", help="On each message to remit.trigger.<user>.NAME.")
@click.option("--webhook", is_flag=True, help="On each signed POST. Prints its secret, once.")
@click.option("--after-mission", metavar="ID", help="When this mission of yours ends.")
@click.option("--after-agent", metavar="NAME", help="When a mission of yours with this agent ends.")
@click.option("--after-schedule", metavar="ID", help="When a run of this schedule ends.")
@click.option("--states", metavar="LIST", help="With --after-...: the ends that count.  [default: completed]")
@click.option(
    "--overlap",
    type=click.Choice(["skip", "queue", "allow"], case_sensitive=False),
    help="If the last run has not ended.  [default: skip for times, queue for triggers]",
)
@click.option(
    "--missed",
    type=click.Choice(["skip", "once", "all"], case_sensitive=False),
    help="Which times to make up for after downtime.  [default: once]",
)
@click.option("--title", metavar="TEXT", help="The title of each run.")
@click.option("--input", "pairs", metavar="NAME=VALUE", multiple=True, help="An input, as the agent's schema reads it.")
@click.option("--tokens", type=click.IntRange(min=1), metavar="N", help="A run uses at most this many tokens.")
@click.option("--cost", type=Amount(10**9), metavar="AMOUNT", help="A run spends at most this much money.")
@click.option("--seconds", type=Amount(10**8), metavar="N", help="A run ends within this time.")
@click.option("--steps", type=click.IntRange(min=1), metavar="N", help="At most this many model calls in each task.")
@client
def add(invocation: Invocation, objective: tuple[str, ...], pairs: tuple[str, ...], **given: Any) -> None:
    """Add a schedule, and show its next three runs."""
    from . import inputs, scheduling

    limits = {name: value for name in _LIMITS if (value := given.pop(name)) is not None}
    if given["states"] is not None:
        given["states"] = given["states"].lower().replace("cancelled", "canceled").replace(",", " ").split()
    more = {"objective": " ".join(objective), "inputs": inputs.gather_inputs(pairs, ()), "limits": limits or None}
    scheduling.show(invocation, "schedule_add", given | more)


@schedule.command()
@_owner_option
@limit_option(None)
@client
def ls(invocation: Invocation, owner: str | None, limit: int | None) -> None:
    """List your schedules."""
    from . import scheduling

    scheduling.listing(invocation, owner, limit)


@schedule.command()
@click.argument("id")
@_owner_option
@client
def show(invocation: Invocation, **target: str | None) -> None:
    """Show a schedule, with its runs and skips."""
    from . import scheduling

    scheduling.show(invocation, "schedule_get", target)


def _act(name: str, verb: str, help: str) -> None:
    @schedule.command(name, help=help)
    @click.argument("id")
    @client
    def act(invocation: Invocation, id: str) -> None:
        from . import scheduling

        scheduling.act(invocation, verb, {"id": id, "key": secrets.token_hex(8) if name == "run" else None})


_act("pause", "schedule_pause", "Start no more runs. Those under way go on.")
_act("resume", "schedule_resume", "Go on from the next time or trigger.")
_act("run", "schedule_run", "Run it now, or as soon as its overlap rule allows.")
_act("rm", "schedule_remove", "Delete a schedule and its key. Its missions stay.")

COMMANDS: list[click.Command] = [schedule]
