"""Adds a sample of today's formats: `PYTHONPATH=tests python tests/formats/make_sample.py`.

Extend the scenario with what is new, then run it. Samples are only ever added, never changed.
"""

import asyncio
import json
import os
import tempfile
import time
from pathlib import Path

from formats.sampling import CLERK, CLERK_SCRIPT, FOLDER, NOTE, OPEN_MISSION, shown
from msgspec import json as stored_json
from support.answers import answer_open
from support.devices import Fleet, named_worker
from support.model_server import call, fail, say, to
from support.nats_server import NatsServer
from support.team import KEY, Team, eventually

from remit import File
from remit.actors.admin.retention import Retention
from remit.actors.grants.issue import GrantIssuer
from remit.actors.grants.receiving import take_order
from remit.actors.messaging.bus import SealedCommand
from remit.broker import subjects
from remit.client.over_nats import NatsClient
from remit.events.crypto.grants import Ending, EndingItem
from remit.events.ids import TaskId

TOOLS = """
from dataclasses import dataclass, field
from remit import END, START, Check, Extend, Verdict, Workflow, guardrail

@dataclass
class State:
    notes: Extend[list[str]] = field(default_factory=list)

flow = Workflow(State)
flow.node(lambda state: {"notes": ["first"]}, name="first")
flow.model("second", "Say something.", into="notes")
flow.edge(START, "first", "second", END)

@guardrail("after_model")
def review(check: Check):
    return Verdict.ask("it names a salary") if "salary" in check.text else None

@tool(effect="read")
def report() -> list[File]:
    "Make a file."
    return [File("report.txt", b"Seven invoices.")]

@tool
def keep(context: ToolContext) -> str:
    "Change the state."
    context.state["visits"] = context.state.get("visits", 0) + 1
    return "kept"

async def coded(run):
    notes = run.track({})
    reply = await run.model([run.opening, "Be brief."])
    await run.call("jot", {"text": reply.text}, function=lambda text: notes.update(text=text))
    await run.call("jot", function=lambda: None, inline=True)
    return notes

def greeting(context: ToolContext) -> str:
    return f"Serve customer {context.private['customer']}."

@tool(effect="read")
def ramble() -> str:
    "Say a lot."
    return "word " * 600

@tool(timeout_seconds=0.2)
def send() -> str:
    "Report back late."
    block_until("gate")
    return "sent"

@tool(effect="read")
def crash() -> str:
    "Kill the worker."
    time.sleep(0.3)
    os.kill(os.getppid(), 9)
    time.sleep(60)
"""
ALL = 'default_policy = "auto"\n'
AGENTS = CLERK | {
    "lead": 'delegates = { helper = "auto" }\ntools = { note = "propose" }\nproposal_seconds = 31000000',
    "helper": ALL + 'guardrails = ["review"]\noutput_schema = { type = "object" }',
    "boss": 'delegates = { clerk = "auto" }',
    "flow": 'workflow = "tools.py:flow"',
    "router": 'handoffs = { clerk = "auto" }',
    "keeper": ALL + 'instructions_from = "tools.py:greeting"',
    "served": "a2a = true",
    "coded": 'code = "tools.py:coded"\ntools = { jot = "auto" }',
    **dict.fromkeys(("rambler", "sender", "crasher", "unlucky"), ALL),
}
USERS = (
    '[users.me]\nagents = ["*"]\ntools = ["*"]\nscopes = ["*"]\nfunds = ["*"]'
    "\nconcurrency = 8\ndaily_tokens = 10000000\n[users.ann]"
    '\n[users.zoe]\nagents = ["*"]\ntools = ["*"]\nscopes = ["*"]'
)
DONE = say("Done.")
SCRIPTS = {
    "clerk": [*CLERK_SCRIPT, DONE, DONE],
    "lead": [call(("note", {"text": "first"})), call(("ask", {"question": "Which?"})), call(to("helper")), DONE],
    "helper": [call(("report", {})), say("No JSON."), say('{"salary": 7}')],
    "boss": [call(to("clerk"))],
    "rambler": [call(("ramble", {})), fail(400, {"error": {"code": "context_length_exceeded", "message": "long"}})],
    "sender": [call(("send", {})), DONE],
    "crasher": [call(("crash", {}))],
    "keeper": [call(("keep", {})), DONE, DONE],
    "unlucky": [fail(500)],
    "router": [call(("handoff", {"agent": "clerk"}))],
}


async def answer(team, id, kind, text):
    await team.until(lambda mission: any(question["kind"] == kind for question in mission["questions"]), id, seconds=90)
    await answer_open(team, text, id)


async def scenario(team, runtime):
    worker = await team.worker()
    for id in ("kept-1", "kept-2"):
        await team.submit("keeper", id=id, conversation="kept", private={"customer": 7})
        await team.completed(id)
    await team.submit("lead", id="team", inputs={"a": {"file": {"name": "a.csv", "text": "total\n7\n"}}})
    await team.waiting("team")
    await worker.stop()
    os.environ["FAR_TOKEN"] = await team.token()
    far = f'remote = {{ card = "{team.url}/a2a/served", token_env = "FAR_TOKEN" }}'
    team.configure(AGENTS | {"lead": AGENTS["lead"] + "\nresult_chars = 9000", "far": far}, extra=USERS, lease=0.5)
    worker = await team.worker()
    await team.request("approve", id="team", proposal="t1.p1")
    await answer(team, "team", "question", "The first.")
    await answer(team, "team", "guardrail", "allow")
    await team.completed("team")

    await team.request("fork", id="team", at=3, new_id="fork", instructions="lead anew")
    for agent in ("flow", "far", "coded"):
        await team.submit(agent, id=agent)
    await team.submit("router", id="handed", conversation="c")
    await team.waiting("handed")
    await team.submit("router", id="follows", conversation="c")
    await eventually(lambda: team.events("follower_noted", "handed"))
    await team.request("approve", id="handed", proposal="t1-1.p1")
    for id in ("fork", "flow", "far", "coded", "follows"):
        await team.completed(id)
    assert "error" not in await team.request("schedule_add", id="later", agent="flow", objective="Go.", every="3650d")

    await team.submit("rambler", id="long")
    await team.ended("long")
    await team.submit("unlucky", id="retried", limits={"tokens": 1, "on_budget": "wait"})
    await team.waiting("retried")
    await team.request("top_up", id="retried", tokens=50_000, key="once")
    await team.ended("retried")
    team.scripts["unlucky"] = [DONE]
    await team.request("retry", id="retried")
    await team.until(lambda mission: mission["state"] == "completed", "retried")

    await team.submit("sender", id="late")
    await answer(team, "late", "outcome_unknown", "done")
    await team.completed("late")
    team.open_gate("gate")
    await eventually(lambda: team.events("result_arrived_late", "late"))

    await team.submit("boss", id="canceled")
    await team.waiting("canceled")
    await team.request("cancel", id="canceled")
    await team.submit("unlucky", "Large. " * 3000, id="blob")
    await team.completed("blob")

    # A file of three chunks comes as an upload, and the next turn inherits it.
    client = NatsClient(runtime.connection, "me", "remote")
    scan = File("scan.bin", bytes(range(256)) * 300)
    await client.submit(agent="unlucky", objective="Go.", id="chunked", conversation="files", files=[scan])
    await team.completed("chunked")
    team.scripts["unlucky"] = [DONE, DONE]
    await team.submit("unlucky", id="inherits", conversation="files")
    await team.completed("inherits")
    assert await client.file(id="chunked", name=scan.name) == scan.content

    await team.submit("unlucky", id="removed")
    await team.completed("removed")
    assert await Retention(runtime.deployment, time.time_ns() // 1000).remove([TaskId("me", "removed")])

    await team.submit("unlucky", id="erased")
    await team.completed("erased")
    assert (await team.request("erase", id="erased"))["done"]

    await team.submit("clerk", id="damaged")
    await team.waiting("damaged")
    streams, shard = runtime.deployment.streams, runtime.deployment.journal.shard_of(id := TaskId("me", "damaged"))
    stream = subjects.log_stream(shard)
    second = [stored async for stored in streams.scan(stream, subjects.log(shard, id))][1]
    await streams.manage(f"STREAM.MSG.DELETE.{stream}", {"seq": second.seq})
    await asyncio.sleep(3.5)  # Until no process remembers the task as it was.
    await team.request("cancel", id="damaged")

    await team.submit("clerk", id=OPEN_MISSION)
    await team.waiting(OPEN_MISSION)
    await team.submit("crasher", id="parked")
    for _ in range(5):
        await worker.process.wait()
        worker = await team.worker()
    await answer(team, "parked", "parked", "give up")
    await worker.stop()


async def with_many_tools(team):
    """A definition in parts, a wait for the model, a search for tools, and a long conversation."""
    tools = "".join(f'@tool(effect="read")\ndef t{n}() -> str:\n    "Do thing {n}."\n' for n in range(130))
    team.configure({"seeker": ALL}, tools, USERS, outage=18)
    worker = await team.worker()
    team.scripts["seeker"] = lambda _: fail(529, "Overloaded")
    await team.submit("seeker", id="turn1", conversation="d")
    await team.until(lambda mission: mission.get("outages"), "turn1")
    team.scripts["seeker"] = [call(("find_tools", {"query": "t7"})), *[DONE] * 6]
    await team.completed("turn1")
    for id in (f"turn{n}" for n in range(2, 7)):  # Enough for a turn to inherit its list.
        await team.submit("seeker", id=id, conversation="d")
        await team.completed(id)
    await worker.stop()


async def with_a_device(team, runtime):
    """A record, and a zero-knowledge user whose mission goes to a worker, loses its grant, and comes back."""
    assert "error" not in await team.request("record_create", module="todo", id="milk", values={"title": "Milk"})
    config = team.configure({"a": ""}, extra=USERS, name="granted.toml")
    async with named_worker(team, runtime, config=config) as worker, Fleet(team, runtime) as fleet:
        fleet.client.user = "zoe"
        one = await fleet.add(runs=True)
        issuer, team.scripts["a"] = GrantIssuer(one.device, one.runtime), [call(("ask", {"question": "Which?"}))]
        await one.request("record_create", "zoe", module="todo", id="tea", values={"title": "Tea"})
        draft = await issuer.draft(worker.name, worker.fingerprint, ["todo"])
        grant = await issuer.for_mission(draft, "granted", {"agent": "a", "objective": "Go."})
        await one.device.sync()
        await team.waiting("granted", "zoe")
        await take_order(
            runtime.deployment, one.device.person.identity, EndingItem(one.device.person.state(Ending(grant.id)))
        )
        await team.until(lambda mission: mission["state"] == "auth_required", "granted", "zoe")
        await one.device.sync()


async def add_evidence(sample, scratch):
    """An export and a checkpoint of the sample's journal."""
    with NatsServer(scratch / "nats") as server:
        async with Team(server, scratch, show_logs=False) as team:
            team.configure(CLERK, NOTE)
            assert (await team.remit("restore", sample / "backup", "--moved"))[0] == 0
            await team.remit("checkpoint", "--out", sample / "checkpoint")
            await team.here(worker=False)
            assert (await team.remit("export", "team", "--content", "--out", sample / "export"))[0] == 0


async def main(scratch):
    commands = {}
    # So small a limit keeps the sample small, though it holds a commit whose content is a blob.
    with NatsServer(scratch / "nats", extra_config="max_payload: 32768") as server:
        async with Team(server, scratch, show_logs=False) as team:
            team.configure(AGENTS, NOTE + TOOLS, USERS, lease=0.5)
            team.scripts = dict(SCRIPTS)
            runtime = await team.here(worker=False)

            async def keep_one_of_each(message):
                command = await runtime.bus.open(stored_json.decode(message.data, type=SealedCommand))
                commands.setdefault(type(command), (message.subject, message.data))

            await team.nats.subscribe(subjects.control("*"), cb=keep_one_of_each)
            await scenario(team, runtime)
            await with_many_tools(team)
            await with_a_device(team, runtime)
            token, _ = await runtime.deployment.tokens.issue("ann", 100 * 365 * 86_400)
        async with Team(server, scratch, show_logs=False) as team:
            # Views that are built anew know of the damage from the start, as those of a restore do.
            for file in (scratch / "home").glob("views.db*"):
                file.unlink()
            expected = await shown(team, await team.here(worker=False))
        async with Team(server, scratch, show_logs=False) as team:
            # As if their acknowledgements had been lost.
            for subject, data in commands.values():
                await team.nats.request(subject, data)
            await team.publish("clerk", {"id": OPEN_MISSION, "objective": "Published twice."})
            sample = FOLDER / f"sample-{len(list(FOLDER.glob('sample-*'))) + 1:02}"
            status, _, errors = await team.remit("backup", scratch / "backup")
            assert status == 0, errors
    sample.mkdir()
    (sample / "backup").write_bytes((scratch / "backup").read_bytes())
    (sample / "secrets.json").write_text(json.dumps({"key": KEY, "token": token, "user": "ann"}, indent=1) + "\n")
    (sample / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")
    await add_evidence(sample, scratch / "evidence")
    print(f"Made {sample}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
