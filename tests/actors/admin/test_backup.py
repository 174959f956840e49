"""Backups of real deployments, restored onto other brokers."""

import asyncio
import contextlib
import hashlib
import io
import json
import os
import socket

import pytest
from msgspec import msgpack
from support.answers import answer_open
from support.model_server import call, say, to
from support.nats_server import NatsServer
from support.team import KEY, Team, eventually

from remit.actors.admin import restore
from remit.base.errors import RemitError
from remit.broker import subjects
from remit.broker.backup.archive import ArchivedMessage, ArchiveHeader, ArchiveWriter, read_archive
from remit.broker.backup.backup import write_backup
from remit.broker.connection.address import ServerAddress
from remit.broker.connection.connect import connect
from remit.broker.home import Home
from remit.events.crypto.signing import Roots
from remit.projections.audit.verify import verify

TOOLS = """
@tool
def pay(context: ToolContext) -> str:
    "Pay."
    record(context.idempotency_key)
    return "paid"

@tool
def send() -> str:
    "Send, slowly."
    record("send")
    block_until("gate")
    return "sent"

@tool(effect="read")
def look() -> str:
    "Look, slowly."
    record("look")
    block_until("gate")
    return "seen"
"""
AGENTS = {
    "lead": 'delegates = { payer = "auto" }',
    "asker": 'tools = { pay = "propose" }',
    **dict.fromkeys(("payer", "sender", "looker"), 'default_policy = "auto"'),
}
SCRIPTS = {"lead": [call(to("payer")), say("Done.")]} | {
    agent: [call((tool, {})), say("Done.")]
    for agent, tool in {"asker": "pay", "payer": "pay", "sender": "send", "looker": "look"}.items()
}
USERS = '[users.me]\nagents = ["*"]\ntools = ["*"]\nconcurrency = 8'
WRAPPING = Roots(KEY).wrapping
NEWEST = os.environ.get("REMIT_NATS_SERVER_NEWEST")


def prepare(team, users=USERS):
    team.configure(AGENTS, TOOLS, users)
    team.scripts = SCRIPTS
    return team


@pytest.fixture
async def other(tmp_path_factory):
    with NatsServer(tmp_path_factory.mktemp("nats")) as server:
        async with Team(server, tmp_path_factory.mktemp("other")) as team:
            yield prepare(team)


@contextlib.contextmanager
def cluster(folder):
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)]
    routes = json.dumps([f"nats://127.0.0.1:{port}" for port in ports])
    config = 'server_name: n{0}\ncluster {{ name: c, listen: "127.0.0.1:{0}", routes: {1} }}'
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(NatsServer(folder / str(p), NEWEST, config.format(p, routes))) for p in ports]


async def succeeds(team, *arguments, env=None):
    status, output, errors = await team.remit(*arguments, "--json", env=env)
    assert status == 0, errors
    return json.loads(output)


async def refused(team, *arguments, env=None):
    status, _, errors = await team.remit(*arguments, env=env)
    assert (status, len(errors.splitlines())) == (1, 1), errors
    return errors


async def restore_here(team, file, **options):
    home = Home(team.folder / "home")
    home.write("deployment.key", KEY)
    connection = await connect(ServerAddress.from_url(team.server.url), name="test", forever=False)
    try:
        backup = restore.check_backup(file, WRAPPING)
        return await restore.restore(connection, home, backup, **{"replace": False, "moved": False} | options)
    finally:
        await connection.close()


@pytest.mark.skipif(not NEWEST, reason="REMIT_NATS_SERVER_NEWEST is not set; bin/test sets it")
async def test_a_deployment_moves_from_one_server_to_a_cluster(team, tmp_path_factory):
    prepare(team)
    serve, worker = await asyncio.gather(team.serve(), team.worker())
    await team.submit("lead", "Large. " * 100_000, id="done", limits={"tokens": 200_000})
    done = await team.ended("done")
    for agent in ("asker", "sender", "looker"):
        await team.submit(agent, id=agent)
    await team.waiting("asker")
    await eventually(lambda: len(team.ledger) == 2)
    await asyncio.gather(worker.kill(), serve.kill())
    await team.publish("payer", {"id": "late", "objective": "A secret plan."})
    file = team.folder / "all.backup"
    await succeeds(team, "backup", file)
    assert not any(clear in file.read_bytes() for clear in (b"secret plan", b"Large. ", KEY.encode()))
    assert "never replaces" in await refused(team, "backup", file)

    with cluster(tmp_path_factory.mktemp("cluster")) as servers:
        async with Team(servers[0], tmp_path_factory.mktemp("moved")) as moved:
            prepare(moved).open_gate("gate")

            async def takes_three_replicas():
                with contextlib.suppress(Exception):
                    return await moved.nats.jetstream(timeout=1).add_stream(name="probe", num_replicas=3)

            await eventually(takes_three_replicas)
            restored = await succeeds(moved, "restore", file, "--moved")
            assert restored["tasks"] == {"parked": 0, "going_on": 4, "damaged": 0}
            assert (await moved.nats.jetstream().stream_info("REMIT_LOG_0")).config.num_replicas == 3
            runtime = await moved.here()
            assert await moved.ended("done") == done
            await moved.request("approve", id="asker", proposal="t1.p1")
            for id in ("asker", "looker", "late"):
                await moved.completed(id)
            assert [each["kind"] for each in (await moved.waiting("sender"))["questions"]] == ["outcome_unknown"]
            assert ["send"] not in moved.ledger
            found = await verify(runtime.deployment, lambda *_: None)
            assert (found["ok"], found["blobs"] > 0) == (True, True)


@pytest.mark.every_server
async def test_a_backup_under_load_is_whole_and_repeats_no_write_unasked(team, other):
    runtime = await prepare(team, "").here()
    prepare(other, "")
    await team.submit("asker", id="asker")
    await team.waiting("asker")

    async def flood():
        for _ in range(60):
            await team.publish("lead", "Go.")  # With no id, a mission that is read twice could be started twice.
            await asyncio.sleep(0.005)

    flooding = asyncio.create_task(flood())
    await eventually(lambda: team.ledger)
    await write_backup(runtime.deployment, WRAPPING, file := io.BytesIO())
    await flooding
    restored = await restore_here(other, file)
    assert (restored["tasks"]["parked"] > 1, restored["tasks"]["going_on"]) == (True, 0)

    runtime = await other.here()
    await other.submit("lead", id="new", limits={"steps": 1, "tasks": 1})
    await other.ended("new")
    missions = (await other.request("list", limit=100))["missions"]
    assert {mission["state"] for mission in missions if mission["id"] != "new"} <= {"completed", "input_required"}
    known = {mission["id"] for mission in (await team.request("list", limit=100))["missions"]}
    assert {mission["id"] for mission in missions} - known == {"new"}
    assert (other.ledger, len(other.model.requests)) == ([], 1)
    found = await verify(runtime.deployment, lambda *_: None)
    assert (found["ok"], found["without_key"]) == (True, 0)

    mission = await other.request("approve", id="asker", proposal="t1.p1")
    assert "restored from a backup" in mission["questions"][0]["text"]
    assert other.ledger == []
    await answer_open(other, "resume", "asker")
    await other.completed("asker")
    assert len(other.ledger) == 1
    parked = next(each["id"] for each in missions if each["state"] == "input_required" and each["id"] != "asker")
    await other.request("answer", id=parked, question="t1.q1", text="give up: it is paid")
    assert (await other.ended(parked))["error"]["code"] == "parked"


async def test_a_restore_overwrites_nothing_unasked_and_can_be_repeated(team, other, monkeypatch):
    runtime = await prepare(team).here()
    await team.submit("payer", id="old")
    await team.completed("old")
    file = team.folder / "all.backup"
    with file.open("wb") as output:
        await write_backup(runtime.deployment, WRAPPING, output)
    assert "stop them all" in await refused(team, "restore", file, "--replace")
    assert "wrong deployment key" in await refused(
        other, "restore", file, env=other.environment() | {"REMIT_KEY": "x" * 32}
    )
    assert await other.nats.jetstream().streams_info() == []

    async def interrupted(*_):
        raise asyncio.CancelledError

    with monkeypatch.context() as patch, file.open("rb") as source:
        patch.setattr(restore, "apply_users", interrupted)
        with pytest.raises(asyncio.CancelledError):
            await restore_here(other, source)
    assert "has not finished" in await refused(other, "verify")
    await succeeds(other, "restore", file)

    same_views = {"REMIT_HOME": str(other.folder / "views")}
    serve = await other.serve(same_views)
    await other.submit("payer", id="new")
    await other.until(bool, "new")
    await serve.stop()
    assert "--replace deletes it" in await refused(other, "restore", file)
    await succeeds(other, "restore", file, "--replace")
    await other.serve(same_views)
    assert [mission["id"] for mission in (await other.request("list"))["missions"]] == ["old"]


async def test_a_damaged_mission_key_does_not_stop_the_restore_of_others(team, other):
    deployment = (await prepare(team, "").here()).deployment
    for id in ("bad", "good"):
        await team.submit("asker", id=id)
        await team.waiting(id)
    await deployment.streams.store(subjects.mission_key("me", "bad"), b"damaged")
    await write_backup(deployment, WRAPPING, file := io.BytesIO())
    assert (await restore_here(other, file))["tasks"] == {"parked": 1, "going_on": 0, "damaged": 1}


async def test_the_embedded_broker_is_restored_into_a_new_home(team):
    runtime = await prepare(team, "").here()
    await team.submit("payer")
    await team.completed()
    with (team.folder / "first").open("wb") as output:
        await write_backup(runtime.deployment, WRAPPING, output)
    embedded = {name: value for name, value in team.environment("embedded").items() if name != "NATS_URL"}
    first = await succeeds(team, "restore", "first", env=embedded)
    assert (await succeeds(team, "show", "m", env=embedded))["state"] == "completed"
    assert (await succeeds(team, "backup", "second", env=embedded))["messages"] >= first["messages"]


def test_every_cut_and_every_changed_byte_is_refused():
    archive = ArchiveWriter(file := io.BytesIO())
    archive.add(ArchiveHeader(1, 8))
    archive.add(ArchivedMessage(subjects.KEYS, subjects.DEPLOYMENT, b"content"))
    closing_at = file.tell()
    archive.close(WRAPPING)
    whole = file.getvalue()
    assert len(list(read_archive(file, WRAPPING))) == 2

    body = whole[:closing_at].replace(b"content", b"forgery")
    closing = msgpack.encode(msgpack.decode(whole[closing_at + 4 :]) | {"sha256": hashlib.sha256(body).digest()})
    spoiled = [whole + b"\n", body + len(closing).to_bytes(4) + closing, *(whole[:n] for n in range(len(whole)))]
    spoiled += [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in range(len(whole))]
    for data in spoiled:
        with pytest.raises(RemitError, match="backup"):
            restore.check_backup(io.BytesIO(data), WRAPPING)
