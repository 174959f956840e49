"""`remit prune`: remove old missions that have ended."""

import sys
from datetime import UTC, datetime, timedelta

import click

from ...actors.admin.retention import RemovalPlan, Retention
from ...base.errors import RemitError
from ...base.json import Json
from ...broker.deployment import Deployment
from ...broker.home import Home
from ...events.ids import TaskId
from ...gateway.verbs.parse_time import read_past
from ...projections.replies import clock_of
from ...projections.views import Views
from .. import clocks
from ..invocation import Invocation, config_option, json_option, pass_invocation
from ..runtime.session import with_deployment
from ..terminal import output
from ..terminal.sanitize import as_json

_yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


@click.command()
@click.option("--older-than", metavar="AGE", help="Such as 90d, 12h or 2026-03-04.  [default: [retention] days]")
@click.option("--dry-run", is_flag=True, help="Only list what would be removed.")
@_yes_option
@json_option
@config_option
@pass_invocation
def prune(invocation: Invocation, older_than: str | None, dry_run: bool, yes: bool) -> None:
    """Remove old missions that have ended, for good."""
    limit = _cutoff(invocation, older_than)
    before, when = clock_of(limit) or 0, f"before {clocks.phrase(limit.timestamp())}"
    if not (dry_run or yes or sys.stdin.isatty()):
        raise click.UsageError("there is no terminal to ask at: give --yes, or --dry-run")

    async def make_plan(deployment: Deployment) -> RemovalPlan:
        async with Views(deployment, Home.from_environment()) as views:
            return await Retention(deployment, before).plan(views)

    plan = with_deployment(invocation, make_plan)
    missions = plan.due
    if missions and not dry_run:
        if not (yes or click.confirm(f"Remove {_count(missions)} that ended {when}, for good?", err=True)):
            raise RemitError("declined", "nothing was removed")
        missions = with_deployment(invocation, lambda deployment: Retention(deployment, before).remove(plan.due))
    if invocation.json:
        print(as_json({"dry_run": dry_run, "missions": _named(missions), "unreadable": _named(plan.unreadable)}))
        return
    if dry_run:
        for root in missions:
            output.say(output.line(f"{root.mission} of {root.user}"))
    output.say(f"{'Would remove' if dry_run else 'Removed'} {_count(missions)} that ended {when}.")
    if plan.unreadable:
        output.say((f"Kept {_count(plan.unreadable)} that cannot be read. `remit verify` says why.", "yellow"))


def _cutoff(invocation: Invocation, older_than: str | None) -> datetime:
    now = datetime.now(clocks.zone())
    if older_than is not None:
        try:
            limit = read_past(older_than, "--older-than", now)
        except RemitError as error:
            raise click.UsageError(f"{error.message}, or as an age like 90d") from None
        if limit > now:
            raise click.UsageError(f"--older-than: {clocks.phrase(limit.timestamp())} is in the future")
        return limit
    if (days := invocation.settings(required=False).retention.days) is None:
        raise click.UsageError("give --older-than, such as 90d, or set [retention] days")
    return now.astimezone(UTC) - timedelta(days=days)


def _count(missions: list[TaskId]) -> str:
    return f"{len(missions):,} mission{'' if len(missions) == 1 else 's'}"


def _named(missions: list[TaskId]) -> list[Json]:
    return [{"user": root.user, "id": root.mission} for root in missions]
