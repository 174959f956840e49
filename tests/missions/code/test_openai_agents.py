import asyncio
import importlib
import sys

import pytest
from support.code_agent import RefundAgent, install
from support.model_server import call, delta, say, sse

from remit import RemitError
from remit.tools.code.adapters import framework_of


class TestRefundAgent(RefundAgent):
    file = "with_openai_agents.py"
    test_it_survives_a_kill = None  # The long test covers it, and each worker takes seconds to import the SDK.


SOURCE = """
import asyncio, json, sys
from dataclasses import dataclass, field
from pathlib import Path

from agents import *
from agents.mcp import MCPServerStdio
from ledger import record
from pydantic import BaseModel, Field

@dataclass
class Desk:
    reasons: list = field(default_factory=list)

class Reason(BaseModel):
    why: str

class Account(BaseModel):
    owner: str
    pin: str = Field(repr=False)

@tool_input_guardrail
def capped(data):
    if json.loads(data.context.tool_arguments)["amount"] > 1000:
        return ToolGuardrailFunctionOutput.reject_content("Too much.")
    return ToolGuardrailFunctionOutput.allow()

@tool_output_guardrail
def not_the_boss(data):
    if "Invalid JSON" not in str(data.output) and data.output.owner == "boss":
        return ToolGuardrailFunctionOutput.reject_content("Private.")
    return ToolGuardrailFunctionOutput.allow()

async def is_large(ctx, arguments, id):
    return arguments["amount"] > 5

@function_tool(needs_approval=is_large, tool_input_guardrails=[capped])
def wire(ctx: RunContextWrapper[Desk], amount: int) -> str:
    record("wire", amount, ctx.context.reasons)
    return "sent"

@function_tool(tool_output_guardrails=[not_the_boss])
def account(owner: str) -> Account:
    return Account(owner=owner, pin="1234")

@function_tool
def broken() -> str:
    raise KeyError("secret")

@function_tool(timeout=0.01, timeout_error_function=lambda ctx, error: "Too slow.")
async def slow() -> str:
    await asyncio.Event().wait()

@function_tool
def chart():
    return ToolOutputFileContent(file_data="data:text/csv;base64,YSwx", filename="chart.csv")

@function_tool
async def nested() -> str:
    return (await Runner.run(inner, "Hello.")).final_output

@function_tool
async def remembering() -> str:
    return (await Runner.run(inner, "Hello.", session=SQLiteSession("s"))).final_output

@function_tool
def traced() -> str:
    with trace("own") as found:
        return type(found).__name__

def escalated(ctx, reason: Reason):
    record("escalated", reason.why)
    ctx.context.reasons.append(reason.why)

@input_guardrail
async def on_topic(ctx, agent, input):
    return GuardrailFunctionOutput(None, (await Runner.run(inner, input)).final_output == "Off topic.")

inner = Agent("Inner", instructions="inner")
streamed = inner.as_tool("streamed", "", run_config=RunConfig(model="gpt-5"), on_stream=lambda event: None)
billing = Agent("Billing", instructions="billing", tools=[wire])
escalate = handoff(billing, tool_name_override="escalate", on_handoff=escalated, input_type=Reason)
desk = Agent("Desk", instructions="desk", tools=[account], handoffs=[escalate])
triage = Agent[Desk]("Triage", instructions="support", handoffs=[desk])
agent = Agent("Support", instructions="support", tools=[account, broken, chart, nested, remembering, slow, streamed,
    traced], model_settings=ModelSettings(parallel_tool_calls=False, timeout=0.001))
guarded = Agent("Support", instructions="support", tools=[wire], input_guardrails=[on_topic])

server = MCPServerStdio({"command": sys.executable, "args": [str(Path(__file__).with_name("server.py"))]},
    client_session_timeout_seconds=60, require_approval="always")
served = Agent("Support", instructions="support", mcp_servers=[server])

searcher = Agent("Support", handoffs=[Agent("Web", tools=[WebSearchTool()], prompt={"id": "p"})],
    tools=[inner.as_tool("kept", "", session=SQLiteSession("s"))])
"""
SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")

@server.tool()
def order(item: str) -> str:
    return f"ordered {item}"

server.run()
"""


def table(name, more='default_policy = "auto"'):
    return f'code = "agent_code.py:{name}"\ndeps = "agent_code.py:Desk"\n{more}'


def results(team):
    return [each["content"] for each in team.model.requests[-1]["messages"] if each["role"] == "tool"]


async def approve(team, id="m", **more):
    (proposal,) = (await team.waiting(id))["proposals"]
    await team.request("approve", id=id, proposal=proposal["id"], **more)


async def test_handoffs_run_their_code_once_and_its_approvals_become_proposals(team):
    install(team, SOURCE, table("triage", 'tools = { escalate = "auto", wire = "auto" }'))
    team.scripts["support"] = [call(("transfer_to_desk", {}))]
    team.scripts["desk"] = lambda _: call(("escalate", {"why": "late"}))
    wires = iter([call(("wire", {"amount": 1}), ("wire", {"amount": 2000}), ("wire", {"amount": 7})), say("Done.")])
    team.scripts["billing"] = lambda _: next(wires)
    await team.here()
    await team.submit("support")
    await approve(team, arguments={"amount": 5000})
    assert (await team.completed())["result"]["text"] == "Done."
    assert team.ledger == [["escalated", "late"], ["wire", 1, ["late"]]]
    *_, small, large, edited = results(team)
    assert (small, large) == ("sent", "Too much.") and edited.endswith("Too much.")
    assert not team.model.refused


async def test_without_a_rule_a_tool_and_a_handoff_with_code_are_denied_even_under_one_call_id(team):
    install(team, SOURCE, table("desk", ""))

    def same_id(name, arguments):
        asked = {"index": 0, "id": "one", "type": "function", "function": {"name": name, "arguments": arguments}}
        return sse(delta(tool_calls=[asked]), delta("tool_calls"), "data: [DONE]\n\n")

    team.scripts["desk"] = [same_id("escalate", '{"why": "late"}'), same_id("account", '{"owner": "a"}'), say("No.")]
    await team.here()
    await team.submit("support")
    await team.completed()
    assert team.ledger == [] and ["may not use" in each for each in results(team)] == [True, True]


async def test_results_failures_files_follow_ups_and_nested_agents(team):
    install(team, SOURCE, table("agent"))
    calls = [("account", {"owner": "ann"}), ("account", {"owner": "boss"}), ("account", {}), ("broken", {})]
    calls += [("slow", {}), ("streamed", {"input": "Hi."}), ("traced", {}), ("chart", {})]
    team.scripts = {"support": [call(*calls), say("Done.")], "inner": [say("Hello.")]}
    await team.here()
    await team.submit("support", conversation="c", inputs={"a": {"file": {"name": "a.txt", "text": "green tea"}}})

    mission = await team.completed()
    ann, boss, invalid, *others, _ = results(team)
    assert "Invalid JSON input" in invalid and "green tea" in str(team.model.requests[0]["messages"])
    assert (ann, boss) == ("owner='ann'", "Private.")
    assert others == ["An error occurred while running the tool.", "slow failed: Too slow.", "Hello.", "NoOpTrace"]
    outcomes = {each["tool"]: each["outcome"] for each in await team.events("call_finished")}
    assert outcomes["broken"] == outcomes["slow"] == "error"
    assert [each["name"] for each in mission["result"]["artifacts"]] == ["chart.csv"]

    for tool, why in (("nested", "the tool nested asks a model"), ("remembering", "Inner with a session")):
        team.scripts["support"] = lambda _, tool=tool: call((tool, {}))
        await team.submit("support", "Again.", id=tool, conversation="c")
        error = (await team.ended(tool))["error"]
        assert error["code"] == "ungoverned" and why in error["message"]
        first, answer, *_, last = (each["content"] for each in team.model.requests[-1]["messages"][1:])
        assert "Go." in str(first) and answer.startswith("Done.") and last.startswith("Again.")


async def test_an_input_guardrail_ends_before_the_agent_begins(team):
    install(team, SOURCE, table("guarded"))
    team.scripts = {"support": [call(("wire", {"amount": 1}))], "inner": [say("Off topic.")]}
    await team.here()
    await team.submit("support")
    assert "its guardrail on_topic stopped it" in (await team.ended())["error"]["message"]
    assert (len(team.model.requests), team.ledger) == (1, [])


@pytest.mark.long
async def test_missions_share_an_mcp_server_and_each_gets_its_own_result(team):
    install(team, SOURCE, table("served", 'tools = { order = "auto" }'))
    (team.folder / "server.py").write_text(SERVER)

    def reply(request):
        last = request["messages"][-1]
        return say(last["content"]) if last["role"] == "tool" else call(("order", {"item": last["content"]}))

    team.scripts["support"] = reply
    await team.here()
    items = ("tea", "jam")
    await asyncio.gather(*(team.submit("support", item, id=item) for item in items))
    await asyncio.gather(*(team.waiting(item) for item in items))
    await asyncio.gather(*(approve(team, item) for item in items))
    for item in items:
        assert (await team.completed(item))["result"]["text"].endswith(f"ordered {item}")


async def test_what_would_escape_is_refused_by_name(team):
    install(team, SOURCE, table("searcher"))
    with pytest.raises(RemitError, match="Remit cannot govern Inner with a session.*WebSearchTool.*`prompt` of Web"):
        await team.here(serve=False)


def test_a_package_of_the_users_that_is_named_agents_is_not_the_sdk(tmp_path, monkeypatch):
    sdk = importlib.import_module("agents")
    assert framework_of(sdk.Agent("a")) == "agents"
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/__init__.py").write_text("class Support: ...")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "agents")
    assert framework_of(importlib.import_module("agents").Support()) is None
