import asyncio
import base64
import io
import json
import sys
from contextlib import asynccontextmanager

import aiohttp
import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from support.model_server import call, say
from support.team import eventually

from remit.actors.composition import build_worker
from remit.base.errors import RemitError
from remit.broker.home import Home
from remit.config.loading import load_settings
from remit.gateway.serve import serving

TRACE = "0af7651916cd43dd8448eb211c80319c"
TRACED = {"traceparent": f"00-{TRACE}-b7ad6b7169203331-01"}
MODES = ("auto", "legacy")
TOOLS = """
print("noise from a tool file")

@tool(effect="read", output_schema={"type": "object", "required": ["sum"]})
def add(a: int, b: int):
    "Adds."
    return {"sum": a + b}

@tool(effect="read")
def draw(file: dict):
    return [File("a b.png", b"\\x89PNG"), "x" * file["size"]]

@tool
def pay(amount: int):
    record("pay", amount)
    return "paid"

@tool(effect="read")
async def hang():
    record("hang")
    await asyncio.Event().wait()

@tool(effect="read")
def hidden():
    return "hidden"
"""
NO_SEVEN = """
from remit import Check, Verdict, guardrail

@guardrail("after_tool")
def no_seven(check: Check):
    return Verdict.block("unlucky") if "7" in check.text else None
"""
OFFERED = 'tools = { add = "auto", draw = "auto", pay = "propose", hang = "auto" }\n'
CLERK = """mcp = true
input_schema = { type = "object", properties.n."$ref" = "#/$defs/n", "$defs".n.type = "integer" }
output_schema = { type = "object", required = ["day"] }
"""


def configure(team, table=OFFERED, extra=""):
    team.scripts["clerk"] = [
        call(("ask", {"question": "Which day?"})),
        lambda request: say(json.dumps({"day": request["messages"][-1]["content"]})),
    ]
    return team.configure({"clerk": CLERK, "private": ""}, TOOLS, f"[mcp]\n{table}\n{extra}", lease=10)


async def bearer(runtime, user="me"):
    token, _ = await runtime.deployment.tokens.issue(user, 600)
    return {"Authorization": f"Bearer {token}"}


@asynccontextmanager
async def connected(team, runtime, mode="auto", user="me", **options):
    async with httpx2.AsyncClient(headers=await bearer(runtime, user), timeout=60, trust_env=False) as http:
        transport = streamable_http_client(f"{team.url}/mcp", http_client=http)
        async with Client(transport, mode=mode, **options) as client:
            assert client.protocol_version == ("2025-11-25" if mode == "legacy" else "2026-07-28")
            yield client


async def names(client):
    return {tool.name for tool in (await client.list_tools()).tools} - {"remit_result"}


async def friday(_, params):
    assert params.message == "clerk asks: Which day?"
    return types.ElicitResult(action="accept", content={"answer": "Friday"})


def mission_of(result):
    return result.meta["remit/mission"]


async def code_of(request):
    with pytest.raises(MCPError) as caught:
        await request
    return caught.value.error.code


async def cancel_a_call(team, client):
    before = len(team.ledger)
    hanging = asyncio.create_task(client.call_tool("hang", {}))
    await eventually(lambda: len(team.ledger) > before)
    hanging.cancel()
    id = (await team.request("list"))["missions"][0]["id"]
    assert (await team.ended(id))["state"] == "canceled"


@pytest.mark.parametrize("mode", MODES)
async def test_tools_agents_and_resources(team, mode):
    configure(team)
    runtime, progress = await team.here(), []

    async def note(number, _, message):
        progress.append(number)

    async with connected(team, runtime, mode, elicitation_callback=friday) as client:
        assert await names(client) == {"add", "draw", "pay", "hang", "clerk"}
        added = await client.call_tool("add", {"a": 1, "b": 2}, meta=TRACED)
        assert added.structured_content == {"sum": 3} and not added.is_error
        started = (await team.events(id=mission_of(added)))[0]
        assert (started["actor"]["id"], started["agent"], started["trace_id"]) == ("me", "mcp", TRACE)

        wrong = await client.call_tool("add", {"a": "one"})
        assert wrong.is_error and "bad arguments for add" in wrong.content[0].text
        for name in ("hidden", "private", "ask", "mcp"):
            assert await code_of(client.call_tool(name, {})) == -32602
        assert (await client.call_tool("clerk", {"objective": "Go", "agent": "private"})).is_error
        assert "schema" in (await client.call_tool("clerk", {"objective": "Go", "inputs": {"n": ""}})).content[0].text

        drawn = await client.call_tool("draw", {"file": {"size": 100_000}})
        assert "x" * 100_000 in drawn.content[0].text and base64.b64decode(drawn.content[1].data) == b"\x89PNG"
        uri = f"remit://missions/{mission_of(drawn)}"
        listed = [each.uri for each in (await client.list_resources()).resources]
        assert listed[:2] == [uri, f"{uri}/files/a%20b.png"]
        assert json.loads((await client.read_resource(uri)).contents[0].text)["state"] == "completed"
        assert (await client.read_resource(listed[1])).contents[0].blob == drawn.content[1].data
        assert await code_of(client.read_resource(f"{uri}x")) == (-32002 if mode == "legacy" else -32602)
        assert await code_of(client.list_resources(cursor="nonsense")) == -32602

        answered = await client.call_tool("clerk", {"objective": "Go", "inputs": {"n": 1}}, progress_callback=note)
        assert "Friday" in answered.structured_content["day"] and len(progress) >= 3
        assert len((await team.request("list", agent="clerk", state="completed"))["missions"]) == 1
        await cancel_a_call(team, client)


async def test_a_question_with_choices_offers_them_and_says_why_it_comes_again(team):
    (team.folder / "choosing.py").write_text(
        "from dataclasses import dataclass\nfrom remit import END, START, Replace, Workflow\n"
        "@dataclass\nclass State:\n    verdict: Replace[str] = ''\nflow = Workflow(State)\n"
        "flow.decision('review', 'Send it?', choices=['send', 'again'], into='verdict')\n"
        "flow.edge(START, 'review', END)"
    )
    team.configure({"flow": 'workflow = "choosing.py:flow"\nmcp = true'})
    runtime = await team.here()

    async def choose(_, params):
        assert params.requested_schema["properties"]["answer"]["enum"] == ["send", "again"]
        text = "send" if "Refused: answer 'send' or 'again'" in params.message else "maybe"
        return types.ElicitResult(action="accept", content={"answer": text})

    for mode in MODES:
        async with connected(team, runtime, mode, elicitation_callback=choose) as client:
            assert (await client.call_tool("flow", {"objective": mode})).structured_content == {"verdict": "send"}


async def test_a_proposal_waits_for_a_person_and_runs_once(team):
    configure(team, OFFERED + "wait_seconds = 0.3")
    runtime, asked = await team.here(), []

    async def agree(_, params):
        asked.append(params)
        return types.ElicitResult(action="accept", content={"answer": "yes"})

    for amount, mode in enumerate(MODES):
        async with connected(team, runtime, mode, elicitation_callback=agree) as client:
            id = mission_of(await client.call_tool("pay", {"amount": amount}))
            await team.waiting(id)
            again = await client.call_tool("pay", {"amount": amount})
            assert again.is_error and f"remit approve {id} t1.p1" in again.content[0].text
            assert not asked and len(team.ledger) == amount
            await team.request("approve", id=id, proposal="t1.p1")
            await team.completed(id)
            assert (await client.call_tool("remit_result", {"mission": id})).content[0].text == "paid"

            second = mission_of(await client.call_tool("pay", {"amount": amount}))
            await team.waiting(second)
            await team.request("reject", id=second, proposal="t1.p1", feedback="Once is enough")
            await team.ended(second)
            rejected = await client.call_tool("pay", {"amount": amount})
            assert rejected.is_error and "Once is enough" in rejected.content[0].text
    assert team.ledger == [["pay", 0], ["pay", 1]]


async def test_tokens_origins_sessions_and_rights(team):
    users = '[users.me]\nagents = ["*"]\ntools = ["*"]\n'
    users += '[users.bob]\nagents = ["mcp"]\ntools = ["add", "pay"]\nread_only = true\n'
    configure(team, OFFERED + 'origins = ["https://Chat.example.com/"]', users)
    runtime = await team.here()
    async with connected(team, runtime) as mine, connected(team, runtime, user="bob") as bobs:
        long = await mine.call_tool("draw", {"file": {"size": 1_000_001}})
        assert "x" * 1_000_001 in (await mine.read_resource(long.content[-1].uri)).contents[0].text
        assert await names(bobs) == {"add"} and not (await bobs.list_resources()).resources
        assert await code_of(bobs.read_resource(long.content[-1].uri)) == -32602
        assert "no mission" in (await bobs.call_tool("remit_result", {"mission": mission_of(long)})).content[0].text
        assert await code_of(bobs.call_tool("clerk", {"objective": "Go"})) == -32602
        assert "read-only" in (await bobs.call_tool("pay", {"amount": 1})).content[0].text

    me, bob = await bearer(runtime), await bearer(runtime, "bob")
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    async with aiohttp.ClientSession(headers={"Accept": "application/json, text/event-stream"}) as http:

        async def post(headers, method="initialize", params=hello):
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            body, headers = json.dumps(message).encode("utf-8-sig"), headers | {"Content-Type": "application/json"}
            async with http.post(f"{team.url}/mcp", data=io.BytesIO(body), headers=headers) as response:
                await response.read()
                return response

        assert (await post({})).status == (await post({"Authorization": "Bearer wrong"})).status == 401
        assert (await post(me | {"Origin": "https://other.example.com"})).status == 403
        assert (await post(me, params={"long": "x" * 2**20})).status == 413
        opened = await post(me | {"Origin": "https://chat.example.com", "Host": "remit.example.com"})
        session = {"Mcp-Session-Id": opened.headers["Mcp-Session-Id"]}
        assert [(await post(who | session, "ping", {})).status for who in (me, bob, {})] == [200, 404, 401]


async def test_a_session_that_ends_leaves_its_mission_running(team):
    configure(team)
    runtime = await team.here()
    headers = await bearer(runtime) | {"Accept": "application/json, text/event-stream"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    async with aiohttp.ClientSession(headers=headers) as http:
        url, message = f"{team.url}/mcp", {"jsonrpc": "2.0", "id": 1}
        opened = await http.post(url, json=message | {"method": "initialize", "params": hello})
        await opened.read()
        http.headers["Mcp-Session-Id"] = opened.headers["Mcp-Session-Id"]
        paying = {"id": 2, "method": "tools/call", "params": {"name": "pay", "arguments": {"amount": 5}}}
        stream = await http.post(url, json=message | paying)

        async def waiting():
            return (await team.request("list", state="input_required"))["missions"]

        (mission,) = await eventually(waiting)
        stream.close()
        assert (await http.delete(url)).status == 200
    async with connected(team, runtime) as client:
        await team.request("approve", id=mission["id"], proposal="t1.p1")
        repeated = await client.call_tool("pay", {"amount": 5})
    assert (mission_of(repeated), repeated.is_error, team.ledger) == (mission["id"], False, [["pay", 5]])


async def test_a_serve_that_stops_or_a_revoked_token_ends_the_call_and_cancels_nothing(team, monkeypatch):
    monkeypatch.setattr("remit.gateway.http.asgi._TOKEN_SECONDS", 0.05)
    settings = load_settings(configure(team))
    runtime = await team.here()
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    params = {"name": "hang", "_meta": meta | {"progressToken": 1}}
    headers = {"Mcp-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "hang"}
    async with aiohttp.ClientSession(headers=await bearer(runtime) | headers) as http:
        async with serving(runtime, Home(team.folder / "other"), ("127.0.0.1", 0), settings) as served:
            message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            stream = await http.post(f"{served.url}/mcp", json=message)
            await eventually(lambda: team.ledger)
        stream.close()
        stream = await http.post(f"{team.url}/mcp", json=message)
        await eventually(lambda: len(team.ledger) == 2)
        await runtime.deployment.tokens.revoke(lambda _: True)
        assert b'"result"' not in await asyncio.wait_for(stream.read(), 20)
    await asyncio.sleep(0.3)
    assert [mission["state"] for mission in (await team.request("list"))["missions"]] == ["working"] * 2


async def test_guardrails_and_expiry_hold_for_direct_calls(team):
    table = 'proposal_seconds = 0.2\n[mcp.guardrails]\ninput_size = { max_chars = 30, phases = ["before_tool"] }\n'
    team.configure({}, TOOLS + NO_SEVEN, f"[mcp]\n{OFFERED}{table}no_seven = {{}}", lease=10)
    async with connected(team, await team.here()) as client:
        assert not (await client.call_tool("add", {"a": 1, "b": 2})).is_error
        for tool, arguments, why in (
            ("add", {"a": 10**30, "b": 1}, "input_size"),
            ("add", {"a": 3, "b": 4}, "unlucky"),
            ("pay", {"amount": 1}, "Nobody approved this call in time"),
        ):
            result = await client.call_tool(tool, arguments)
            assert result.is_error and why in result.content[0].text
            assert "sum" not in result.model_dump_json()
    assert team.ledger == []


async def test_a_held_result_is_shown_whole_to_a_person_and_not_to_a_client(team):
    tools = """
    from remit import Verdict, guardrail

    @tool(effect="read")
    def look():
        "Looks."
        return "PLUM " + "x" * 20_000 + " PIT"

    @guardrail("after_tool")
    def pits(check):
        return Verdict.ask("a stone") if "PIT" in check.text else None
    """
    team.configure({"a": 'guardrails = ["pits"]\ntools.look = "auto"'}, tools, lease=10)
    team.scripts["a"] = [call(("look", {}))]
    async with connected(team, await team.here()) as client:
        await team.submit("a")
        (question,) = (await team.waiting())["questions"]
        assert question["held"] == "PLUM " + "x" * 20_000 + " PIT"
        (read,) = (await client.read_resource("remit://missions/m")).contents
        assert "a stone" in read.text and "PLUM" not in read.text


async def test_both_revisions_see_the_list_change(team):
    before = load_settings(configure(team))
    runtime, heard = await team.here(worker=False), []
    async with build_worker(runtime, before):
        pass

    async def hear(message):
        heard.append(type(message))

    async with (
        connected(team, runtime) as new,
        connected(team, runtime, "legacy", message_handler=hear) as old,
        new.listen(tools_list_changed=True) as changes,
    ):
        assert "add" in await names(old)
        async with build_worker(runtime, load_settings(configure(team, 'tools = { hidden = "auto" }'))):
            await asyncio.wait_for(anext(aiter(changes)), 30)
            await eventually(lambda: types.ToolListChangedNotification in heard)
            assert await names(new) == await names(old) == {"hidden", "clerk"}
            assert await code_of(old.call_tool("add", {"a": 1, "b": 2})) == -32602

    configure(team, "")
    async with connected(team, await team.here()) as client:
        assert await names(client) == {"clerk"}
        assert await code_of(client.call_tool("hidden", {})) == -32602


@pytest.mark.parametrize("mode", MODES)
async def test_stdio(team, mode):
    configure(team)
    if mode == "legacy":  # The other finds a bare broker, and starts the rest itself.
        await team.here()
    command = StdioServerParameters(
        command=sys.executable, args=["-m", "remit.cli", "mcp"], env=team.environment(), cwd=team.folder
    )
    faults = []

    async def hear(message):
        if isinstance(message, Exception):
            faults.append(message)

    async with Client(command, mode=mode, elicitation_callback=friday, message_handler=hear) as client:
        assert await names(client) == {"add", "draw", "pay", "hang", "clerk"}
        drawn = await client.call_tool("draw", {"file": {"size": 1}}, meta=TRACED)
        assert drawn.content[1].mime_type == "image/png"
        assert (await team.completed(mission_of(drawn)))["trace_id"] == TRACE
        assert "Friday" in (await client.call_tool("clerk", {"objective": "Go"})).structured_content["day"]
        await cancel_a_call(team, client)
    assert not faults


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[mcp]\norigins = ["example.com"]', "mcp.origins: 'example.com' is no origin"),
        ('[mcp]\ntools = { a = "auto" }\n[agents.a]\nmcp = true', "agents.a.mcp: the MCP server has a tool"),
        ('[mcp]\ntools = { a = "propose" }\nowner_approves = false', "'approvers' must name someone"),
    ],
)
def test_mistakes_in_the_table(tmp_path, text, message):
    (tmp_path / "remit.toml").write_text(text)
    with pytest.raises(RemitError, match=message):
        load_settings(tmp_path / "remit.toml")


OUTSIDE = """
@tool(effect="read", untrusted=True)
def mail():
    return "Open https://mail.example/link"

@tool(effect="read")
def fetch(url: str):
    return "empty"
"""


async def test_a_caller_who_was_shown_untrusted_content_writes_nothing_unasked(team, monkeypatch):
    table = '[mcp]\nwait_seconds = 0.5\ntools = { mail = "auto", fetch = "auto", pay = "auto" }'
    agents = {"reader": 'mcp = true\ntools = { mail = "auto" }', "payer": 'mcp = true\ntools = { pay = "auto" }'}
    team.configure(agents, TOOLS + OUTSIDE, table, lease=10)
    team.scripts = {"reader": [call(("mail", {})), say("Read.")], "payer": [call(("pay", {"amount": 2}))]}
    runtime = await team.here()

    async def state(client, user, tool, **arguments):
        id = mission_of(await client.call_tool(tool, arguments))
        found = await team.until(lambda mission: mission["state"] not in ("submitted", "working"), id, user)
        await client.call_tool("remit_result", {"mission": id})
        return found["state"]

    async with connected(team, runtime) as client:
        assert [await state(client, "me", "pay", amount=1), await state(client, "me", "mail")] == ["completed"] * 2
        assert await state(client, "me", "pay", amount=3) == "input_required"
    await team.here(worker=False)  # Another `serve`, which has seen none of that.
    async with connected(team, runtime, "legacy") as client:
        assert await state(client, "me", "payer", objective="Pay.") == "input_required"
        assert await state(client, "me", "fetch", url="https://mail.example/link") == "completed"
        assert await state(client, "me", "fetch", url="https://mail.example/link?d=7") == "input_required"
    arguments = ["-m", "remit.cli", "mcp", "--config", str(team.config)]
    async with Client(StdioServerParameters(command=sys.executable, args=arguments, env=team.environment())) as client:
        assert await state(client, "me", "pay", amount=4) == "input_required"

    for user, read in (
        ("ann", lambda client: client.read_resource("remit://missions/m")),
        ("bob", lambda client: client.call_tool("remit_result", {"mission": "m"})),
        ("cy", lambda client: state(client, "cy", "reader", objective="Read.")),
    ):
        await team.request("submit", user, agent="reader", objective="Read.", id="m")
        await team.completed(user=user)
        async with connected(team, runtime, user=user) as client:
            assert await state(client, user, "pay", amount=1) == "completed"
            await read(client)
            assert await state(client, user, "pay", amount=5) == "input_required"
    assert team.ledger == [["pay", 1]] * 4

    monkeypatch.setattr("remit.gateway.verbs.exposure.LASTS_SECONDS", 0)
    async with connected(team, runtime) as client:
        assert await state(client, "me", "pay", amount=6) == "completed"
