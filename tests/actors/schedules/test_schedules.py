import asyncio
import json
import time
from datetime import UTC, datetime

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer
from standardwebhooks import Webhook
from support.model_server import call, fail, say
from support.nats_server import NatsServer
from support.team import Team, eventually


async def add(team, id, agent="a", **fields):
    reply = await team.request("schedule_add", id=id, agent=agent, objective="Secret errand.", **fields)
    assert "error" not in reply, reply
    return reply


async def history(team, id, count):
    """Oldest first, once that many slots are over."""

    async def over():
        entries = (await team.request("schedule_get", id=id))["history"][::-1]
        entries = [each for each in entries if each["outcome"] not in ("running", "queued")]
        return len(entries) >= count and entries

    return await eventually(over)


def prompts(team, agent):
    return [request["messages"][1]["content"] for request in team.requests(agent)]


async def test_each_slot_has_one_run_or_one_skip_through_kills_and_an_outage(team):
    team.configure({"a": ""})
    await team.here(serve=False)
    serves = await asyncio.gather(team.serve(), team.serve())
    manager = team.nats.jsm()
    for stream in await manager.streams_info():
        stream.config.duplicate_window = 0.5
        await manager.update_stream(stream.config)
    first = {}
    for missed in ("skip", "all"):
        added = await add(team, missed, every="1s", missed=missed, overlap="allow")
        first[missed] = int(datetime.fromisoformat(added["next"][0]).timestamp())
    await history(team, "all", 1)
    for serve in serves:
        await asyncio.sleep(1.01 - time.time() % 1)
        await serve.kill()
    await asyncio.sleep(2.5)
    await team.pair()
    back = time.time()
    for id, start in first.items():

        async def caught_up(id=id):
            return datetime.fromisoformat((await history(team, id, 1))[-1]["at"]).timestamp() > back

        await eventually(caught_up)
        await team.request("schedule_pause", id=id)

        async def at_rest(id=id):
            entries = (await team.request("schedule_get", id=id))["history"][::-1]
            return all(each["outcome"] in ("completed", "skipped") for each in entries) and entries

        entries = await eventually(at_rest)
        slots = [datetime.fromisoformat(e["at"]).timestamp() + n for e in entries for n in range(e["count"])]
        assert slots == list(range(start, start + len(slots)))
        assert (
            any(each["reason"] == "missed" for each in entries) == (id == "skip") or len(slots) > 20
        )  # `all` has its bound.
        missions = [each["id"] for each in (await team.request("list", limit=1000))["missions"]]
        assert sorted(m for m in missions if m.startswith(id)) == [e["mission"] for e in entries if e["mission"]]
    assert len(team.requests("a")) == len(missions)


async def test_triggers_carry_their_payload_and_cannot_loop(team):
    team.configure({"a": "", "b": "", "c": ""})
    await team.here()
    assert (await add(team, "w", weekly="every Monday at 9am"))["trigger"]["expression"] == "0 9 * * mon"
    await team.request("schedule_remove", id="w")
    refused = await team.request("schedule_add", id="w", agent="a", objective="Go.", daily="9am", zone="New York")
    assert "did you mean 'America/New_York'?" in refused["error"]["message"]
    await add(team, "again", "c", after_agent="c")
    await add(team, "mail", subject="mail")
    await add(team, "then", "b", after_schedule="mail")
    hook = await add(team, "hook", webhook=True)
    assert "secret" not in await add(team, "hook", webhook=True)

    here = team._runtime.deployment.id
    await team.nats.publish("remit.trigger.bob.mail", b"Not mine")
    await team.nats.publish("remit.trigger.me.mail", b"\xef\xbb\xbfA letter")
    await team.nats.publish("remit.trigger.me.mail", b"Loop", headers={"remit-via": f"{here}/a"})
    await team.nats.publish("remit.trigger.me.mail", b"x" * 70_000)
    entries = await history(team, "mail", 3)
    assert [each["reason"] for each in entries] == [None, "cycle", "too_large"]
    assert prompts(team, "a")[0].endswith("\nA letter")
    started = (await team.events("task_started", entries[0]["mission"]))[0]
    assert started["actor"]["id"] == "schedule:mail" and '"untrusted": true' in json.dumps(started)

    async def post(body, secret=hook["secret"], path=hook["trigger"]["path"], age=0):
        at = datetime.fromtimestamp(int(time.time()) - age, UTC)
        headers = {"webhook-id": "msg_1", "webhook-timestamp": str(int(at.timestamp()))}
        headers["webhook-signature"] = Webhook(secret).sign("msg_1", at, body)
        async with aiohttp.request("POST", team.url + path, data=body, headers=headers) as response:
            return response.status

    refused = [post("{}", "whsec_AAAA"), post("{}", age=400), post("{}", path="/hooks/me/mail"), post("x" * 70_000)]
    assert await asyncio.gather(*refused) == [401, 401, 401, 413]
    assert await asyncio.gather(post("Pushed"), post("Pushed")) == [202, 202]
    await history(team, "hook", 1)
    assert await post("Pushed") == 202
    assert len((await team.request("schedule_get", id="hook"))["history"]) == 1

    await team.submit("c")
    assert [each["reason"] for each in await history(team, "again", 2)] == [None, "cycle"]
    assert len(await history(team, "then", 1)) == 1 and entries[0]["mission"] in prompts(team, "b")[0]


async def test_a_run_learns_from_the_last_and_failures_pause_it(team, monkeypatch):
    notices = []

    async def receive(request):
        notices.append(await request.json())
        return web.Response()

    application = web.Application()
    application.router.add_post("/", receive)
    monkeypatch.setenv("REMIT_WEBHOOK_SECRET", "whsec_" + "A" * 32)
    async with TestServer(application) as receiver:
        tools = '@tool\ndef pay() -> str:\n    """Pays."""\n    return "paid"'
        extra = f'[webhook]\nurl = "{receiver.make_url("/")}"'
        team.configure({"a": 'tools.pay = "propose"', "b": ""}, tools, extra)
        team.scripts = {"a": [call(("pay", {})), say("Left unpaid.")], "b": [fail(400, "no")]}
        await team.here()
        code, output, errors = await team.remit("schedule", "add", "pay", "A", "Pay.", "--weekly", "mon,thu 18:30")
        assert code == 0 and output.count("18:30:00") == 3, errors
        mission = (await team.request("schedule_run", id="pay"))["mission"]
        proposal = (await team.waiting(mission))["proposals"][0]["id"]
        second = (await team.request("schedule_run", id="pay"))["mission"]
        await team.request("reject", id=mission, proposal=proposal, feedback="Never on Mondays.")
        await team.waiting(second)
        assert "Left unpaid." in prompts(team, "a")[-1] and "Never on Mondays." in prompts(team, "a")[-1]

        await add(team, "bad", "b", daily="9am")
        for _ in range(6):
            await team.request("schedule_run", id="bad")
        await eventually(lambda: [each for each in notices if each["type"] == "schedule.paused"])
        assert "paused after" in (await team.remit("schedule", "ls"))[1]
        inbox = (await team.remit("inbox"))[1]
        assert "Schedule bad is paused after 5 failures" in inbox and "remit schedule resume bad" in inbox
        assert "Schedule pay" not in inbox and second in inbox
        assert (await team.request("schedule_resume", id="bad"))["state"] == "active"

    await add(team, "mail", subject="mail")
    for _ in range(3):
        await team.nats.publish("remit.trigger.me.mail", b"A letter")

    async def holds(payloads):
        stored = await team._runtime.deployment.streams.subjects("REMIT_SCHEDULES", "remit.schedule.me.*.*.payload.*")
        outcomes = [each["outcome"] for each in (await team.request("schedule_get", id="mail"))["history"]]
        return len(stored) == payloads and len(outcomes) == 3 and "input_required" in outcomes

    await eventually(lambda: holds(2))
    await team.request("schedule_pause", id="mail")
    await eventually(lambda: holds(0))

    for verb in ("get", "pause", "resume", "run", "remove"):
        for owner in (None, "me"):
            assert "error" in await team.request(f"schedule_{verb}", "bob", id="pay", owner=owner)
    assert (await team.request("schedule_list", "bob", owner="me"))["schedules"] == []
    await team.request("schedule_remove", id="bad")
    streams = team._runtime.deployment.streams
    assert [each.data async for each in streams.scan("REMIT_KEYS", "remit.key.schedule.me.bad.*")] == [b'{"v":1}']
    assert not await streams.subjects("REMIT_SCHEDULES", "remit.schedule.me.bad.>")
    assert (await add(team, "bad", daily="9am"))["history"] == []


async def test_a_restored_schedule_goes_on_with_its_owners_current_rights(team, tmp_path_factory):
    team.configure({"a": "", "b": ""})
    await team.here()
    await add(team, "tick", every="1s", overlap="allow")  # The restore parks a run that the backup caught open.
    await add(team, "mail", "b", subject="mail")
    file = team.folder / "backup"
    assert (await team.remit("backup", file))[0] == 0
    assert b"Secret errand" not in file.read_bytes()
    with NatsServer(tmp_path_factory.mktemp("nats")) as server:
        async with Team(server, tmp_path_factory.mktemp("restored")) as restored:
            restored.configure({"a": "", "b": ""}, extra='[users.me]\nagents = ["a"]')
            code, _, errors = await restored.remit("restore", file)
            assert code == 0, errors
            await restored.nats.publish("remit.trigger.me.mail", b"Sent while no serve ran")
            await restored.nats.flush()
            await restored.here()
            await eventually(lambda: restored.requests("a"))
            assert [(e["outcome"], e["reason"]) for e in await history(restored, "mail", 1)] == [
                ("rejected", "forbidden")
            ]
