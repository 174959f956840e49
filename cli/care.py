"""`remit prune` and `rotate-key`."""

import sys
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta

import click

from ..actors.admin.retention import RemovalPlan, Retention
from ..base.errors import RemitError
from ..base.json import Json
from ..broker import key_rotation
from ..broker.connection.address import ServerAddress
from ..broker.deployment import Deployment
from ..broker.home import Home
from ..events.ids import TaskId
from ..gateway.verbs.parse_time import read_past
from ..projections.replies import clock_of
from ..projections.views import Views
from ..telemetry.logs import configure_logs
from . import clocks, output, stopping
from .client import Broker
from .invocation import Invocation
from .sanitize import as_json
from .session import connect_as_service, with_broker, with_deployment


def prune(invocation: Invocation, older_than: str | None, *, dry_run: bool, yes: bool) -> None:
    limit = _limit(invocation, older_than)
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


def rotate_key(invocation: Invocation) -> None:
    home = Home.from_environment()

    async def attempt(stack: AsyncExitStack, address: ServerAddress, _: Broker) -> Json:
        return await key_rotation.rotate_key(await connect_as_service(stack, address), home)

    configure_logs(default_level="error")
    done = stopping.run(with_broker(invocation, home, attempt))
    if invocation.json:
        print(as_json(done))
        return
    output.say(("✓ ", "green"), "The deployment key is rotated. The old one is refused from now on.")
    output.say(output.line(f"Start workers and `serve` again with the key in {done['key_file'] or 'REMIT_NEW_KEY'}."))
    kept = f", which is kept in {done['old_key_file']}" if done["old_key_file"] else ""
    output.say(output.line(f"Backups made before now need the old key{kept}."))
    output.say(f"The signing root is now {done['root']}")


def _limit(invocation: Invocation, older_than: str | None) -> datetime:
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
