import hashlib
import json

from aiohttp import web
from aiohttp.test_utils import TestServer
from support.model_server import call, say

from remit.actors.decisions.tool_index import ToolIndex
from remit.actors.decisions.tool_offer import search_for
from remit.events.definition import OfferedTool
from remit.events.policy.rules import DENY
from remit.events.values import ToolSpec

THINGS = ["invoice", "branch", *(f"thing{n}" for n in range(614))]
TOOLS = '''
@tool
def pay() -> str:
    """Pay."""
    record("pay")
    return "paid"

@tool(effect="read")
def look() -> str:
    """Look."""
    return "seen"

@tool(effect="read", scopes=["payroll"])
def salaries() -> str:
    """Salaries."""
    return "secret"
'''


def description():
    """1,232 operations, which are more than the broker's 1 MB even when compressed."""

    def operation(verb, thing):
        noise = hashlib.shake_128(f"{verb}{thing}".encode()).hexdigest(900 if thing.startswith("thing") else 9)
        parameter = {"name": "id", "in": "path", "required": True, "schema": {"type": "string", "enum": ["a/b", noise]}}
        return {"operationId": f"{verb}_{thing}", "summary": f"{verb} one {thing}.", "parameters": [parameter]}

    paths = {f"/{t}/{{id}}": {"get": operation("get", t), "delete": operation("delete", t)} for t in THINGS}
    return json.dumps({"openapi": "3.1.0", "info": {"title": "Big", "version": "1"}, "paths": paths})


def names(request):
    return [tool["function"]["name"] for tool in request["tools"]]


def find(query):
    return "find_tools", {"query": query}


async def rebuilt(team, id, step):
    return [tool["name"] for tool in json.loads(await team.document("step", id=id, step=step))["prompt"]["tools"]]


async def test_an_agent_with_1232_tools_is_sent_those_it_finds(team):
    seen = []

    async def answer(request):
        seen.append((request.method, request.raw_path))
        return web.Response(text="fine")

    app = web.Application()
    app.router.add_route("*", "/{rest:.*}", answer)
    (team.folder / "big.json").write_text(description())
    async with TestServer(app) as api:
        big = 'groups = { big = "propose" }\n'
        big += 'tools = { get_invoice = "auto", get_branch = "auto", delete_branch = "deny" }'
        team.configure(
            {"a": big, "plain": ""}, extra=f'[apis.big]\nopenapi = "big.json"\nbase_url = "{api.make_url("")}"'
        )
        runtime = await team.here()
        team.scripts["a"] = [
            call(find("deleting invoices and branches")),
            call(("get_branch", {"id": "a/b"})),
            call(("delete_invoice", {"id": "a/b"})),
            say("Done."),
            say("Again."),
        ]
        await team.submit("a", conversation="c", limits={"tokens": 5000})  # All the tools would take 800,000.
        (proposal,) = (await team.waiting())["proposals"]
        assert seen == [("GET", "/branch/a%2Fb")]
        await team.request("approve", id="m", proposal=proposal["id"])
        await team.completed()
        assert seen[1:] == [("DELETE", "/invoice/a%2Fb")]
    await team.submit("a", id="next", conversation="c")
    await team.completed("next")
    first, *later = team.requests("a")
    assert names(first) == ["get_invoice", "get_branch", "ask", "find_tools"]
    assert names(later[0]) == [*names(first), "delete_invoice"]
    assert len(later) == 4 and all(request["tools"] == later[0]["tools"] for request in later)
    assert [await rebuilt(team, *at) for at in (("m", 1), ("m", 2), ("next", 1))] == [*map(names, [first, *later[:2]])]

    team.scripts["a"] = [call(*(find(f"get_thing{n}") for n in range(200))), call(find("get_thing300")), say("Done.")]
    await team.submit("a", id="greedy")
    await team.completed("greedy")
    full, last = team.requests("a")[-2:]
    assert 20 < len(names(full)) == len(names(last)) <= 128 and names(last)[-1] == "get_thing300"

    team.scripts["a"] = [call(find("delete invoice")), say("Done.")]
    await team.submit("a", id="reader", read_only=True)
    await team.completed("reader")
    assert team.results("a") == ["Best match first: get_invoice. Call them like any tool."]

    await team.submit("plain", id="plain")
    await team.completed("plain")
    directory = runtime.deployment.directory
    directory._definitions.clear()
    assert len((await directory.definition((await directory.card("a")).version)).tools) == 1231


async def test_no_request_holds_more_than_128_and_none_a_tool_without_the_right(team):
    small = "".join(f'@tool(effect="read")\ndef t{n}() -> str:\n    """Do."""\n    return ""\n' for n in range(130))
    users = '[users.me]\nagents = ["a"]\ntools = ["*"]\n'
    users += '[users.bob]\nagents = ["a"]\ntools = ["look", "salaries"]\nscopes = ["notes"]'
    team.configure({"a": 'default_policy = "auto"'}, TOOLS + small, users)
    await team.here()
    team.scripts["a"] = [call(*(find(f"t{n}") for n in range(130))), say("Done.")]
    await team.submit("a")
    await team.completed()
    assert [len(names(request)) for request in team.requests("a")] == [2, 124]

    team.scripts["a"] = [call(("pay", {})), say("Done.")]
    await team.submit("a", user="bob")
    await team.completed(user="bob")
    assert names(team.requests("a")[-1]) == ["look", "ask"]
    assert "no right to the tool pay" in team.results("a")[0] and not team.ledger


def offered(name, description=""):
    return OfferedTool(ToolSpec(name, description, {"type": "object"}), "read", DENY)


def test_a_small_window_starts_the_search_sooner():
    tools = [offered(f"t{n}", "word " * 100) for n in range(20)]
    assert search_for(tools, [], None) is None and search_for(tools[:10], [], 1000) is None
    assert search_for(tools, ["t3", "gone"], 4000).always == ("t3",)


def test_words_match_across_spellings():
    index = ToolIndex(
        [offered("listRepositories"), offered("issues_create", "Open one in a repository."), offered("x")]
    )
    assert index.search("repository") == ["listRepositories", "issues_create"]
    assert index.search("create an Issue") == ["issues_create"]
    assert index.search("x, issues_create") == ["x", "issues_create"]
    assert index.search("?!") == index.search("weather") == []
