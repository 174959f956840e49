"""`remit grant`, and the grant that `remit run --on` makes."""

import secrets
from collections.abc import Sequence
from typing import cast

import click

from ...actors.decisions.agent import describe
from ...actors.grants.issue import DAYS, GrantIssuer
from ...actors.runtime import temporary_runtime
from ...actors.sync.device import Device, SyncOutcome
from ...api.grants import GrantAuditReply, GrantReply, GrantUseReply
from ...base.errors import RemitError
from ...base.json import Json
from ...events.crypto.grants import Grant
from ...events.ids import checked_id
from ...gateway.verbs.grants import shape_of
from ...projections.replies import plain
from .. import clocks, inputs
from ..invocation import Invocation
from ..options import client_command, fingerprint_option
from ..terminal import output
from ..terminal.sanitize import as_json
from .device_session import on_device, print_result


@click.group()
def grant() -> None:
    """Let a worker read chosen records, for a time."""


@grant.command()
@click.option("--worker", required=True, metavar="NAME", help="As in `remit worker --name`.")
@click.option("--records", metavar="MODULE[/ID],...", multiple=True, help="What it may read and write.")
@click.option("--mission", metavar="ID", help="A mission that waits on this device.")
@click.option("--schedule", metavar="ID", help="A schedule of this device.")
@click.option("--days", type=float, default=7, show_default=True, metavar="N", help="How long the grant lasts.")
@fingerprint_option
@client_command
def add(
    invocation: Invocation,
    worker: str,
    records: tuple[str, ...],
    mission: str | None,
    schedule: str | None,
    days: float,
    fingerprint: str | None,
) -> int:
    """Move one mission or schedule to a worker, with the keys it needs."""
    if (mission is None) == (schedule is None):
        raise click.UsageError("give either --mission or --schedule")
    return issue_grant(invocation, worker, fingerprint, records, days, mission=mission, schedule=schedule)


@grant.command()
@click.argument("id", metavar="[GRANT]", required=False)
@client_command
def ls(invocation: Invocation, id: str | None) -> None:
    """List your grants, with their uses and refusals."""
    id = id and checked_id(id.lower(), "the grant")

    async def act(device: Device) -> tuple[list[GrantReply], list[GrantUseReply]]:
        await device.sync()
        grants = await device.deployment.keys.grants(device.person.user)
        if id and id not in grants.by_id:
            raise RemitError("not_found", "there is no such grant; `remit grant ls` lists them")
        listed = [shape_of(each, grants.is_live(each)) for each in grants.by_id.values() if id in (None, each.id)]
        audit: list[GrantUseReply] = []
        after = 0
        while after is not None:
            reply = await device.server.request("grant_audit", after=after, **({"id": id} if id else {}))
            page = cast(GrantAuditReply, reply)
            audit += page["audit"]
            after = page["next"]
        return listed, audit

    grants, audit = on_device(invocation, act)
    if invocation.json:
        print(as_json({"grants": grants, "audit": audit}))
        return
    rows = [
        (
            g["id"],
            g["state"],
            g["worker"],
            g["mission"] or g["schedule"],
            ", ".join(g["records"]),
            clocks.phrase(g["until"]),
        )
        for g in grants
    ]
    output.table(("grant", "state", "worker", "for", "records", "until"), [[*map(output.line, row)] for row in rows])
    for use in audit:
        refusal = f": refused, {why}" if (why := use.get("refusal")) else ""
        output.say(output.line(f"{clocks.phrase(use['at'])}  {use['grant']}  {use['what']}{refusal}"))


@grant.command()
@click.argument("id", metavar="GRANT")
@client_command
def revoke(invocation: Invocation, id: str) -> None:
    """End a grant, and take its work back to the device."""
    id = checked_id(id.lower(), "the grant")

    async def act(device: Device) -> None:
        await device.sync()
        await device.end_grant(id)
        await device.sync()

    on_device(invocation, act)
    print_result(
        invocation, {"id": id, "state": "ended"}, f"Grant {id} has ended. Its work goes on where it was granted."
    )


def issue_grant(
    invocation: Invocation,
    worker: str,
    fingerprint: str | None,
    records: Sequence[str],
    days: float | None,
    *,
    mission: str | None = None,
    schedule: str | None = None,
    body: Json | None = None,
) -> int:
    """Move a mission or schedule to a worker, and return the exit code. With `body`, the mission is new."""

    async def act(device: Device) -> tuple[Grant, SyncOutcome]:
        await device.sync()
        settings = invocation.settings(required=False)
        for agent in settings.agents:
            await device.deployment.directory.expect(describe(agent, settings))
        async with temporary_runtime(device.deployment) as runtime:
            issuer = GrantIssuer(device, runtime)
            draft = await issuer.draft(worker, fingerprint, records, DAYS if days is None else days)
            if schedule is not None:
                grant = await issuer.for_schedule(draft, schedule.strip().lower())
            else:
                request = body and inputs.fit_to_schema(body, [*map(plain, await device.deployment.directory.cards())])
                request = request and await inputs.upload_here(device.deployment, device.person.user, request)
                grant = await issuer.for_mission(draft, secrets.token_hex(5) if mission is None else mission, request)
        return grant, await device.sync()

    grant, outcome = on_device(invocation, act)
    lines = [f"Grant {grant.id}: {_work(grant)} runs on {grant.worker.name} until {clocks.phrase(grant.until)}."]
    lines += [f"Refused: {each.what}: {each.message}" for each in outcome.refused]
    print_result(
        invocation,
        {**shape_of(grant, True)},
        "\n".join([*lines, "`remit sync` brings its news, and takes your decisions to it."]),
    )
    return 1 if outcome.refused else 0


def _work(grant: Grant) -> str:
    return f"mission {grant.mission}" if grant.mission else f"schedule {grant.schedule}"
