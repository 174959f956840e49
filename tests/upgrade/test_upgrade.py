"""A deployment that an earlier release made, and left with work under way, goes on under this code."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import nats
import pytest
from formats.test_samples import cut_to
from support import declared
from support.answers import answer_open
from support.model_server import call, say, to
from support.team import KEY, Process, eventually

from remit import Client
from remit.broker.server.embedded_store import SOUND_SINCE

pytestmark = [pytest.mark.upgrade, pytest.mark.every_server, pytest.mark.timeout(300)]

TOOLS = """
@tool
def note(text: str) -> str:
    "Take a note."
    record("note", text)
    return "noted"

@tool(effect="read", timeout_seconds=200)
def look() -> str:
    "Read, slowly."
    record("look")
    block_until("gate")
    return "seen"

@tool(timeout_seconds=200)
def send() -> str:
    "Write, slowly."
    record("send")
    block_until("gate")
    return "sent"
"""
AGENTS = {
    **dict.fromkeys(("plain", "asker", "thinker", "talker", "ticker"), ""),
    "clerk": 'tools = { note = "propose" }',
    "boss": 'delegates = { clerk = "auto" }',
    "reader": 'tools = { look = "auto" }',
    "sender": 'tools = { send = "auto" }',
}
DONE = say("Done.")
SCRIPTS = {
    "clerk": [call(("note", {"text": "kept"})), DONE],
    "boss": [call(to("clerk")), DONE],
    "asker": [call(("ask", {"question": "Which?"})), DONE, DONE],
    "reader": [call(("look", {})), DONE],
    "sender": [call(("send", {})), DONE],
    "talker": lambda request: say(f"Reply {sum(each['role'] == 'assistant' for each in request['messages']) + 1}."),
    "thinker": lambda _: asyncio.Event().wait(),
}
WAITING = {"approval": "clerk", "approved": "clerk", "unwanted": "clerk", "question": "asker", "child": "boss"}
KILLED = {"reading": "reader", "writing": "sender", "thinking": "thinker"}


class Installation:
    """One version's commands on the team's folder: `up` with its embedded broker, or `worker` and `serve`."""

    def __init__(self, team, broker, code=None):
        self.team, self.is_embedded, self.running = team, broker == "embedded", []
        self.env = os.environ | {"REMIT_KEY": KEY, "REMIT_HOME": str(team.folder / "home")}
        self.env |= {} if self.is_embedded else {"NATS_URL": team.server.url}
        self.env |= {"PYTHONPATH": code} if code else {}

    def source(self):
        command = [sys.executable, "-c", "import remit; print(remit.__file__)"]
        return Path(subprocess.check_output(command, cwd=self.team.folder, env=self.env, text=True).strip())

    async def start(self):
        # The release does not know this key of the fixture's.
        self.team.config.write_text(self.team.config.read_text().replace("outage_seconds = 0\n", ""))
        http = ("--http", "127.0.0.1:0")
        if self.is_embedded:
            await self._start("Remit is up", "up", *http)
            await self.team.nats.close()
            login = json.loads((self.team.folder / "home/nats-context.json").read_text())
            self.team.nats = await nats.connect(login["url"], user=login["user"], password=login["password"])
        else:
            await self._start("serve ready", "serve", *http)
            await self._start("worker ready", "worker")
        return self.running[0].url

    async def end(self, how):
        if self.is_embedded:
            await self.team.nats.close()
        return [await how(self.running.pop()) for _ in self.running[:]]

    async def output(self, *words):
        status, output, errors = await self.team.remit(*words, env=self.env)
        assert status == 0, output + errors
        return output.strip()

    async def _start(self, ready, *words):
        with (log := self.team.folder / f"{words[0]}-{len(self.team.processes)}.log").open("w") as output:
            started = await self.team._spawn(words, self.env, stdout=output, stderr=output)
        self.team.processes.append(process := Process(started, log))
        self.running.append(process)
        await eventually(lambda: ready in process.output or started.returncode is not None, 90)
        assert started.returncode is None, process.output


async def done(team, verb, **fields):
    reply = await team.request(verb, **fields)
    assert set(reply) != {"error"}, reply
    return reply


async def approve(team, id):
    (proposal,) = (await team.waiting(id))["proposals"]
    await done(team, "approve", id=id, proposal=proposal["id"])


async def ticks(team):
    return {each["id"] for each in (await done(team, "list", agent="ticker", state="completed"))["missions"]}


async def leave_work(team, release):
    """Returns a token, and the events of each mission as the release shows them."""
    team.configure(AGENTS, TOOLS, lease=3)
    await release.start()
    token = await release.output("token", "me")
    await done(team, "record_create", module="todo", id="milk", values={"title": "Milk"})
    await done(team, "schedule_add", id="tick", agent="ticker", objective="Go.", every="2s")
    await team.submit("plain", id="completed")
    await team.submit("plain", "Large. " * 3000, id="large")
    await team.submit("talker", "First words.", id="turn-1", conversation="talk")
    await team.completed("turn-1")
    await team.submit("talker", "Second words.", id="turn-2", conversation="talk")
    for id, agent in (WAITING | KILLED).items():
        await team.submit(agent, id=id, **({"conversation": "held"} if id == "question" else {}))
    for id in WAITING:
        await team.waiting(id)
    await team.submit("asker", "Go on.", id="follower", conversation="held")
    await eventually(lambda: team.events("follower_noted", "question"))
    for id in ("completed", "large", "turn-2"):
        await team.completed(id)
    await eventually(lambda: len(team.ledger) == 2 and team.requests("thinker"))
    await eventually(lambda: ticks(team))
    events = {id: await team.events(id=id) for id in ("completed", "large", "turn-1", "turn-2", *WAITING, *KILLED)}
    await release.end(Process.kill)
    return token, events


async def leave_queues(team, installation):
    """No worker runs the agents meanwhile, so two missions and an approval wait for one."""
    team.configure({"other": ""}, lease=3)
    await installation.start()
    assert (await done(team, "submit", agent="plain", objective="Go.", id="queued"))["state"] == "submitted"
    await team.publish("plain", {"id": "published", "objective": "Go."})
    await approve(team, "approved")
    assert (await done(team, "get", id="queued"))["state"] == "submitted" and len(team.ledger) == 2
    assert set(await installation.end(Process.stop)) == {0}


@pytest.mark.parametrize("broker", ["embedded", "outside"])
async def test_a_deployment_of_the_release_goes_on(team, broker):
    if not (code := os.environ.get("REMIT_RELEASE")):
        pytest.skip("REMIT_RELEASE is not set; bin/test-upgrade sets it")
    release, today = Installation(team, broker, code), Installation(team, broker)
    assert release.source().is_relative_to(code) and not today.source().is_relative_to(code)
    team.scripts = dict(SCRIPTS)
    token, events = await leave_work(team, release)
    # On such a server, 7ab3b90 itself loses what it accepts after a restart. See broker/server/embedded_store.py.
    is_lossy = broker == "embedded" and team.server.version < SOUND_SINCE
    await leave_queues(team, today if is_lossy else release)
    declared.mismatches.clear()  # The release answers by its own declarations.

    team.configure(AGENTS, lease=3)
    team.scripts["thinker"] = [DONE]
    team.open_gate("gate")
    url = await today.start()
    earlier_ticks = await ticks(team)

    for id in ("approval", "child"):
        await approve(team, id)
    await answer_open(team, "The first.", "question")
    await done(team, "cancel", id="unwanted")
    assert [each["kind"] for each in (await team.waiting("writing"))["questions"]] == ["outcome_unknown"]
    await answer_open(team, "done", "writing")
    await team.submit("talker", "Third words.", id="turn-3", conversation="talk")
    assert (await team.ended("unwanted"))["state"] == "canceled"
    for id in {*events, "follower", "queued", "published"} - {"unwanted"}:
        await team.completed(id)
    assert (await team.completed("turn-3"))["result"]["text"] == "Reply 3."
    (third,) = [text for text in map(json.dumps, team.requests("talker")) if "Third words." in text]
    assert all(words in third for words in ("First words.", "Reply 1.", "Second words.", "Reply 2."))
    assert "The first." in json.dumps(team.requests("asker")[1])

    # Only the read and the model call that were cut off ran again, and an id that was used starts nothing.
    assert (await team.submit("plain", id="completed"))["state"] == "completed"
    assert sorted(team.ledger) == [["look"]] * 2 + [["note", "kept"]] * 3 + [["send"]]
    asked = {agent: len(team.requests(agent)) for agent in ("plain", "clerk", "boss", "reader", "sender", "thinker")}
    assert asked == {"plain": 4, "clerk": 7, "boss": 2, "reader": 2, "sender": 2, "thinker": 2}
    for id, before in events.items():
        for now, then in zip((await team.events(id=id))[: len(before)], before, strict=True):
            assert cut_to(now, then) == then

    async def has_ticked():
        return len(await ticks(team) - earlier_ticks) >= 2

    await eventually(has_ticked)
    assert "Milk" in json.dumps(await done(team, "record_get", record="todo/milk"))
    await done(team, "record_update", record="todo/milk", values={"title": "Oat milk"})
    assert "Oat milk" in await today.output("records", "list", "todo")
    async with Client(url, token) as client:
        assert (await client.get(id="large"))["state"] == "completed"
    await today.output("verify")
    await today.output("replay", "child")
    assert set(await today.end(Process.stop)) == {0}
