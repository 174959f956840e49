"""MCP servers in whole missions."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from support.answers import answer_open
from support.model_server import call, say
from support.team import eventually

SHOP = str(Path(__file__).with_name("shop.py"))
TOKEN = "s3cret-t0ken-value"
CLERK = 'groups = { shop = "auto" }\n'


def shop(revision="modern", more=""):
    command = f"command = {json.dumps(sys.executable)}\nargs = {json.dumps([SHOP, revision])}"
    return f'[mcp_servers.shop]\n{command}\nenv = {{ SHOP_TOKEN = "${{SHOP_TOKEN}}" }}\nuntrusted = false\n{more}\n'


@pytest.fixture(autouse=True)
def _token(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)


def is_running(pid):
    state = subprocess.run(["/bin/ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, check=False)
    return state.stdout.strip()[:1] not in ("", "Z")


async def test_resources_prompts_questions_and_changed_tools(team):
    prompt = 'prompt = { server = "shop", name = "manner", arguments = { tone = "brief" } }'
    team.configure({"clerk": CLERK + prompt}, extra=shop())
    team.scripts["clerk"] = [
        call(("look", {}), ("fail", {}), ("picture", {})),
        call(("grow", {"fresh": "New.", "fail": "Changed."})),
        call(("order", {"item": "pens"})),
        say("Done."),
    ]
    await team.here()
    await team.submit("clerk", inputs={"hours": {"server": "shop", "resource": "shop://hours"}})
    assert "How many pens?" in json.dumps((await team.waiting())["questions"])

    async def is_listed():
        return "fresh" in json.dumps(await team.request("agents"))

    await eventually(is_listed)
    for misfit in ("lots", '{"count": 1.5}'):
        assert "a whole number" in (await answer_open(team, misfit))["error"]["message"]
    assert len(await team.events("question_asked")) == 1
    await answer_open(team, "3")
    mission = await team.completed()
    first, *_, last = team.requests("clerk")
    assert first["messages"][0]["content"].startswith("clerk is brief.\n\nclerk")
    assert "Open from nine." in first["messages"][1]["content"]
    before, after = ({t["function"]["name"]: t["function"]["description"] for t in r["tools"]} for r in (first, last))
    assert "fresh" not in before and (after["fresh"], after["fail"]) == ("New.", "Changed.")
    assert len(await team.events("agent_changed")) == 1
    assert team.results("clerk")[-1] == "pens accept {'count': 3}"
    assert ".png" in json.dumps(mission)
    for kept in (await team.events(), team.model.requests):
        assert TOKEN not in json.dumps(kept) and "no stock for [secret]" in json.dumps(kept)


@pytest.mark.parametrize(("revision", "effect"), [("legacy", "write"), ("modern", "read")])
async def test_a_question_closes_on_a_cancel_and_on_a_worker_kill(team, revision, effect):
    team.configure({"clerk": CLERK}, extra=shop(revision, f'effects = {{ order = "{effect}" }}'))
    team.scripts["clerk"] = [call(("look", {})), call(("order", {"item": "pens"})), say("Done.")]
    await team.here(worker=False)
    worker = await team.worker()
    await team.submit("clerk", id="c")
    await team.waiting("c")
    await team.request("cancel", id="c")
    canceled = await team.ended("c")
    assert (canceled["state"], canceled["questions"]) == ("canceled", [])

    await team.submit("clerk")
    (old,) = (await team.waiting())["questions"]
    server = json.loads(team.results("clerk")[0])["pid"]
    assert is_running(server)
    await worker.kill()
    await eventually(lambda: not is_running(server))
    assert TOKEN not in worker.output and "words on stderr" not in worker.output
    await team.here(serve=False)
    mission = await team.until(lambda mission: mission["questions"] and mission["questions"][-1]["id"] != old["id"])
    (new,) = mission["questions"]
    assert new["kind"] == ("outcome_unknown" if effect == "write" else "question")
    await answer_open(team, "not done" if effect == "write" else "2")
    await team.completed()
    assert ("pens accept {'count': 2}" in team.results("clerk")[-1]) == (effect == "read")


async def test_a_published_server_an_http_api_and_a_function_in_one_mission(team):
    pytest.importorskip("mcp_server_time", reason="mcp-server-time is not installed; bin/setup --dev installs it")

    async def office(request):
        return web.json_response({"zone": "Asia/Tokyo"})

    app = web.Application()
    app.router.add_get("/office", office)
    operation = {"operationId": "get_office", "responses": {"200": {"description": "The office."}}}
    document = {"openapi": "3.1.0", "info": {"title": "t", "version": "1"}, "paths": {"/office": {"get": operation}}}
    (team.folder / "offices.json").write_text(json.dumps(document))
    entry = {"command": sys.executable, "args": ["-m", "mcp_server_time", "--local-timezone", "UTC"]}
    (team.folder / "mcp.json").write_text(json.dumps({"mcpServers": {"time": entry}}))
    tools = '@tool\ndef book(at: str) -> str:\n    "Book a call."\n    record(at)\n    return "booked"\n'

    def latest(request):
        return json.loads(request["messages"][-1]["content"])

    noon = {"source_timezone": "UTC", "time": "12:00"}
    team.scripts["clerk"] = [
        call(("get_office", {})),
        lambda request: call(("convert_time", noon | {"target_timezone": latest(request)["zone"]})),
        lambda request: call(("book", {"at": latest(request)["target"]["datetime"][11:]})),
        say("Done."),
    ]
    async with TestServer(app) as api:
        rules = 'groups = { time = "auto", offices = "auto", tools = "auto" }\nafter_untrusted = "auto"'
        table = f'[apis.offices]\nopenapi = "offices.json"\nbase_url = "{api.make_url("")}"'
        config = team.configure({"clerk": rules}, tools, table)
        config.write_text(f'mcp_files = ["mcp.json"]\n{config.read_text()}')
        await team.here()
        await team.submit("clerk")
        await team.completed()
    assert team.ledger == [["21:00:00+09:00"]]


async def test_a_worker_loads_no_protocol_library_that_its_agents_do_not_use(team):
    tools = '@tool\ndef loaded() -> list[str]:\n    "Modules."\n    import sys\n    return list(sys.modules)\n'
    team.configure({"plain": 'tools = { loaded = "auto" }\nresult_chars = 1000000', "clerk": CLERK}, tools, shop())
    # The tool reports on the worker, so it has to run there.
    team.config.write_text(team.config.read_text().replace("[worker]", "[worker]\ntool_processes = 0"))
    team.scripts["plain"] = [call(("loaded", {})), say("Done.")]
    await asyncio.gather(team.here(worker=False), team.worker("plain"))
    await team.submit("plain", limits={"tokens": 200_000})
    await team.completed()
    loaded = {name.partition(".")[0] for name in json.loads(team.results("plain")[0])}
    assert "nats" in loaded
    assert not loaded & {"mcp", "mcp_types", "a2a", "starlette", "httpx", "httpx2", "yaml"}


async def test_a_limit_waits_for_a_person_and_an_overdue_write_is_put_to_one(team):
    team.configure({"clerk": CLERK, "outsider": ""}, extra=shop("legacy", "timeout_seconds = 0.5"))
    team.scripts["clerk"] = [call(("order", {"item": "pens"})), call(("hang", {})), say("Done.")]
    await team.here()
    await team.submit("outsider", id="o", inputs={"server": "shop", "resource": "shop://hours"})
    await team.ended("o")
    assert "Open from nine." not in json.dumps([team.model.requests, await team.events(id="o")])
    await team.submit("clerk")
    (asked,) = (await team.waiting())["questions"]
    await asyncio.sleep(1.1)
    assert (await team.waiting())["questions"] == [asked]
    await answer_open(team, "1")
    await team.until(lambda mission: "hang({}) passed its time limit" in json.dumps(mission["questions"]))
    assert team.results("clerk") == ["pens accept {'count': 1}"]
    await answer_open(team, "not done")
    await team.completed()
