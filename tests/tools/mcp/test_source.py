"""One server, on each revision and transport."""

import asyncio
import contextlib
import dataclasses
import json
import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from support.team import eventually

from remit import ToolContext
from remit.base.errors import RemitError
from remit.tools.base import ToolFailedError, ToolInvocation, UnknownOutcomeError
from remit.tools.mcp.settings import McpServerSettings, PromptSettings
from remit.tools.mcp.source import McpSource, prompt_text
from remit.tools.registry import ToolRegistry

SHOP = str(Path(__file__).with_name("shop.py"))
TOKEN = "s3cret-t0ken-value"
TRACE = f"00-{'a' * 32}-{'b' * 16}-01"

UNRULY = r"""
import json, sys
NAMES = ("ok", "shape", "broken", "chatter", "endless", "hang", "query")
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in NAMES]
for line in sys.stdin:
    request = json.loads(line)
    name, reply = request.get("params", {}).get("name"), {"jsonrpc": "2.0", "id": request.get("id")}
    if "id" not in request or name == "hang":
        continue
    if request["method"] == "initialize":
        info = {"name": "u", "version": "1"}
        reply["result"] = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    elif request["method"] == "tools/list":
        reply["result"] = {"tools": [*TOOLS, 7, {"name": "no_schema"}, {"name": "list", "inputSchema": []}]}
    elif name == "query":
        params = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
        print(json.dumps({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": params}), flush=True)
        answer = next(line for line in sys.stdin if json.loads(line).get("id") == "q")
        reply["result"] = {"content": [{"type": "text", "text": answer}]}
    elif name:
        reply["result"] = {"content": 5 if name == "shape" else [{"type": "text", "text": "fine"}]}
    else:
        reply["error"] = {"code": -32601, "message": "no"}
    while name == "endless":
        sys.stdout.write("x" * 65536)
    if name == "chatter":
        print("noise\n{\n" * 2000)
    print(json.dumps(reply)[: -3 if name == "broken" else None], flush=True)
"""


def use(registry, tool, arguments=None, user="me", ask=None):
    context = ToolContext(user=user, mission="m", traceparent=TRACE)
    return registry.tools[tool].run(arguments or {}, ToolInvocation(context, ask))


def person(*answers, after=None):
    async def ask(text, form):
        ask.questions.append(text)
        if after:
            await after.wait()
        return answers[len(ask.questions) - 1]

    ask.questions = []
    return ask


@contextlib.asynccontextmanager
async def http_shop(revision, folder, port=0):
    (file := folder / "port").unlink(missing_ok=True)
    process = await asyncio.create_subprocess_exec(sys.executable, SHOP, revision, str(port), cwd=folder)
    try:
        yield int(await eventually(lambda: file.exists() and file.read_text(), 60))
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("revision", ["modern", "legacy"])
async def test_a_server_from_first_list_to_restart(revision, transport, tmp_path, monkeypatch, capfd):
    for name in ("SHOP_TOKEN", "REMIT_KEY", "NATS_URL", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, TOKEN)
    monkeypatch.setattr("remit.tools.mcp.source._RETURN_SECONDS", 60)
    async with contextlib.AsyncExitStack() as stack:
        where = {"command": sys.executable, "args": (SHOP, revision), "env": {"SHOP_TOKEN": "${SHOP_TOKEN}"}}
        if transport == "http":
            port = await stack.enter_async_context(http_shop(revision, tmp_path))
            where = {"url": f"http://127.0.0.1:{port}/mcp", "headers": {"Authorization": "Bearer ${SHOP_TOKEN}"}}
            stranger = McpSource("shop", McpServerSettings(url=where["url"]), tmp_path)
            async with ToolRegistry({}, [stranger]):
                assert stranger.problem == "it answered HTTP 401 Unauthorized"
        trusts = revision == "modern"
        settings = McpServerSettings(**where, trust_hints=trusts, effects={"a.b c": "idempotent"})
        registry = await stack.enter_async_context(ToolRegistry({}, [source := McpSource("shop", settings, tmp_path)]))
        assert source.problem is None

        effects = {name: tool.effect for name, tool in registry.tools.items()}
        assert effects == dict.fromkeys(("order", "crash", "hang", "fail", "grow", "picture", "huge"), "write") | {
            "look": "read" if trusts else "write",
            "a_b_c": "idempotent",
            "shop_read_resource": "read",
            "shop_list_resources": "read",
        }
        assert registry.tools["look"].spec.description == "Looks, with [secret]."
        assert registry.tools["look"].untrusted

        seen = json.loads((await use(registry, "a_b_c")).text)
        assert (seen["name"], seen["trace"]) == ("a.b c", TRACE) and seen["token"].endswith("[secret]")
        assert seen["revision"] == ("2026-07-28" if revision == "modern" else "2025-11-25")
        if transport == "stdio":
            assert not {"REMIT_KEY", "NATS_URL", "OPENAI_API_KEY"} & set(seen["env"])
            assert "words on stderr" not in "".join(capfd.readouterr())

        (file,) = (await use(registry, "picture")).files
        assert (file.content, file.media_type) == (b"PNG", "image/png")
        with pytest.raises(ToolFailedError, match=r"^no stock for \[secret\]$") as failed:
            await use(registry, "fail")
        assert failed.type is ToolFailedError
        with pytest.raises(UnknownOutcomeError, match="past the limit of 16 MiB"):
            await use(registry, "huge")

        assert "shop://hours" in (await use(registry, "shop_list_resources")).text
        assert (await use(registry, "shop_read_resource", {"uri": "shop://hours"})).text == "Open from nine."
        assert await prompt_text(source, PromptSettings("shop", "manner", {"tone": "brief"})) == "clerk is brief."
        with pytest.raises(RemitError, match="'nope' cannot be had: .*Unknown prompt"):
            await prompt_text(source, PromptSettings("shop", "nope"))

        await questions_reach_only_their_own_user(registry, is_linked=(revision, transport) != ("legacy", "stdio"))

        await use(registry, "grow", {"fresh": "New."})
        await eventually(lambda: "fresh" in registry.tools, 20)

        with pytest.raises(UnknownOutcomeError):
            await use(registry, "crash")
        if transport == "http":
            await eventually(lambda: source.problem)
            await stack.enter_async_context(http_shop(revision, tmp_path, port))
        assert json.loads((await use(registry, "look")).text)["pid"] != seen["pid"]
        assert "fresh" not in registry.tools and source.problem is None


async def questions_reach_only_their_own_user(registry, is_linked):
    ann, bob = person("many", "0", " 3 ", after=(go := asyncio.Event())), person("Decline.")
    anns = asyncio.create_task(use(registry, "order", {"item": "pens"}, "ann", ann))
    await eventually(lambda: ann.questions)
    if is_linked:
        assert (await use(registry, "order", {"item": "ink"}, "bob", bob)).text == "ink decline None"
    else:
        with pytest.raises(ToolFailedError, match="which of several calls"):
            await use(registry, "order", {"item": "ink"}, "bob", bob)
    go.set()
    assert (await anns).text == "pens accept {'count': 3}"
    assert len(bob.questions) == is_linked
    assert all("How many pens? [secret]" in question for question in ann.questions)
    assert ["does not fit" in question for question in ann.questions] == [False, True, True]


async def test_nonsense_a_flood_or_silence_fails_that_call(tmp_path):
    settings = McpServerSettings(command=sys.executable, args=("-c", UNRULY))
    async with ToolRegistry({}, [McpSource("unruly", settings, tmp_path)]) as registry:
        assert sorted(registry.tools) == ["broken", "chatter", "endless", "hang", "ok", "query", "shape"]
        for tool, why in (("shape", "follow the protocol"), ("broken", "not JSON-RPC"), ("endless", "16 MiB")):
            with pytest.raises(UnknownOutcomeError, match=why):
                await use(registry, tool)
            assert (await use(registry, "chatter")).text == "fine"
    settings = McpServerSettings(command=sys.executable, args=("-c", UNRULY), timeout_seconds=0.05)
    async with ToolRegistry({}, [McpSource("unruly", settings, tmp_path)]) as registry:
        with pytest.raises(UnknownOutcomeError, match="no answer in time"):
            await use(registry, "hang")


async def test_a_call_whose_stream_cannot_be_resumed_may_have_run(tmp_path):
    async def answer(request):
        message, info = await request.json(), {"name": "r", "version": "1"}
        if message["method"] == "tools/call":
            return web.Response(text="id: 1\nretry: 1\ndata:\n\n", content_type="text/event-stream")
        result = {
            "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info},
            "tools/list": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]},
        }.get(message["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        return web.json_response({"jsonrpc": "2.0", "id": message.get("id")} | reply)

    async def refuse(_):
        return web.Response(status=429)

    application = web.Application()
    application.add_routes([web.post("/", answer), web.get("/", refuse)])
    async with TestServer(application) as server:
        source = McpSource("resuming", McpServerSettings(url=str(server.make_url("/"))), tmp_path)
        async with ToolRegistry({}, [source]) as registry:
            with pytest.raises(UnknownOutcomeError):
                await use(registry, "pay")


async def test_a_redirect_shows_no_secret_of_the_url(tmp_path, monkeypatch, caplog):
    async def to_https(request):
        raise web.HTTPPermanentRedirect(request.url.with_scheme("https"))

    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    application = web.Application()
    application.add_routes([web.post("/{token}", to_https)])
    async with TestServer(application) as server:
        source = McpSource("moved", McpServerSettings(url=f"{server.make_url('/')}${{SHOP_TOKEN}}"), tmp_path)
        async with ToolRegistry({}, [source]):
            assert "/[secret] not followed" in source.problem
    assert TOKEN not in caplog.text


async def test_a_question_that_may_be_for_a_call_given_up_reaches_no_other_user(tmp_path):
    settings, bob = McpServerSettings(command=sys.executable, args=("-c", UNRULY)), person("yes")
    async with ToolRegistry({}, [McpSource("unruly", settings, tmp_path)]) as registry:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(use(registry, "hang", user="ann"), 0.5)
        assert "which of several calls" in (await use(registry, "query", user="bob", ask=bob)).text
        assert not bob.questions
        assert "accept" in (await use(registry, "query", user="bob", ask=bob)).text


async def test_a_name_that_one_server_drops_does_not_pass_to_another(tmp_path):
    one, two = (
        McpSource(name, McpServerSettings(sys.executable, ("-c", UNRULY), prefix=name), tmp_path) for name in "ab"
    )
    async with ToolRegistry({}, [one, two]) as registry:
        dropped, *one.tools = one.tools
        one._changed()
        two.tools = [*two.tools, dataclasses.replace(dropped, group="b")]
        two._changed()
        assert dropped.name not in registry.tools and "bok" in registry.tools


async def test_a_clash_names_the_way_out_and_a_dead_server_is_sent_nothing(tmp_path):
    def source(name, code=UNRULY, **more):
        return McpSource(name, McpServerSettings(**{"command": sys.executable, "args": ("-c", code)} | more), tmp_path)

    with pytest.raises(RemitError, match='MCP server one; give two a prefix, as in prefix = "two_"'):
        await ToolRegistry({}, [source("one"), source("two")]).__aenter__()
    for wrong, why in (({"command": "no-such-program"}, "was not found"), ({"env": {"A": "${UNSET_X}"}}, "UNSET_X")):
        with pytest.raises(RemitError, match=why):
            await ToolRegistry({}, [source("one", **wrong)]).__aenter__()
    dead = source("dead", "exit(3)", timeout_seconds=0.1)
    async with ToolRegistry({}, [source("one"), source("two", prefix="two_"), dead]) as registry:
        assert (await use(registry, "two_ok")).text == (await use(registry, "ok")).text == "fine"
        with pytest.raises(ToolFailedError, match="nothing was sent.*its process ended") as failed:
            await dead.request(lambda client: client.call_tool("any"), None)
        assert failed.type is ToolFailedError
