import asyncio
import sys

import pytest
from support.answers import answer_open
from support.code_agent import READS, RefundAgent, install
from support.model_server import call, say

from remit import RemitError


class SlowToImport(RefundAgent):
    @pytest.mark.long
    async def test_it_survives_a_kill(self, team):
        await self.killed(team, ["model 4"])


class TestLangChainAgent(SlowToImport):
    file = "with_langchain.py"


class TestHandBuiltGraph(SlowToImport):
    file = "with_langgraph.py"

    async def test_more_missions_than_threads_share_one_graph(self, team):
        self.prepare(team)
        team.config.write_text(team.config.read_text().replace("[worker]", "[worker]\ntool_processes = 0"))
        ids, respond, arrived = [f"m{n}" for n in range(8)], team.model.respond, asyncio.Barrier(8)

        async def together(request):
            if len(request["messages"]) == 2 and request["messages"][0]["content"].startswith("support"):
                await arrived.wait()
            return respond(request)

        team.model.respond = together
        await team.here()
        for id in ids:
            await team.submit("support", id=id)
        for id in ids:
            await self.approve(team, id)
            await team.completed(id)
        assert sorted(team.ledger) == sorted([*READS, ["refund", "A", 25, "me", ["A", "B"]]] * 8)


HEADER = '''
from typing import TypedDict
from langchain import agents
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware, wrap_model_call
from langchain.agents.structured_output import ProviderStrategy
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import GenericFakeChatModel
from langgraph import prebuilt
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from ledger import record
from pydantic import BaseModel
from remit import File, current_run
from remit.for_langchain import ToolNode, chat_model, create_agent

fake = GenericFakeChatModel(messages=iter(["unseen"]))

@tool
def wire(amount: int) -> str:
    """Send money."""
    record(amount)
    return "sent"

def graph_of(*nodes, state=MessagesState, **options):
    graph = StateGraph(state).add_sequence([(f"n{at}", node) for at, node in enumerate(nodes)])
    return graph.add_edge(START, "n0").compile(**options)
'''
TABLE = 'code = "agent_code.py:agent"\ndefault_policy = "auto"\n'


async def started(team, source, table=TABLE, agents=None):
    install(team, HEADER + source, table, agents)
    team.config.write_text(team.config.read_text().replace("[worker]", "[worker]\ntool_processes = 0"))
    await team.here()


async def answer(team, question, text, id="m"):
    await team.until(lambda mission: question in str(mission["questions"]) or mission["error"], id)
    await answer_open(team, text, id)


@pytest.mark.parametrize("mode", ["batched", "per_call"])
async def test_the_review_middleware_proposes_beside_blocking_middleware_and_delegation(team, mode):
    source = f"""
class Sum(BaseModel):
    total: int

@wrap_model_call
def switch(request, handler):
    return handler(request.override(model=fake))

rule = {{"allowed_decisions": ["approve", "edit"], "when": lambda request: request.tool_call["args"]["amount"] > 5}}
review = HumanInTheLoopMiddleware({{"wire": rule}}, interrupt_mode="{mode}")
agent = create_agent(
    fake, [wire], system_prompt="support", middleware=[review, switch], response_format=ProviderStrategy(Sum)
)
"""
    await started(team, source, TABLE + 'delegates = { helper = "auto" }', {"helper": ""})
    helped = ("delegate", {"agent": "helper", "objective": "Help.", "context": ""})
    wires = [call(("wire", {"amount": amount})) for amount in (1, 7, 8)]
    team.scripts["support"] = [*wires, call(helped, ("other", {})), say('{"total": 7}')]
    await team.submit("support")
    (proposal,) = (await team.waiting())["proposals"]
    assert team.ledger == [[1]]
    await team.request("approve", id="m", proposal=proposal["id"], arguments={"amount": 6})
    mission = await team.until(lambda mission: [each for each in mission["proposals"] if each["id"] != proposal["id"]])
    await team.request("reject", id="m", proposal=mission["proposals"][-1]["id"], feedback="Too much.")
    assert (await team.completed())["result"]["data"] == {"total": 7}
    results = team.results("support")
    assert team.ledger == [[1], [6]] and "Too much." in results[2] and "no tool other" in results[4]
    assert results[3] == "Done." and not team.model.refused


async def test_interrupts_in_tools_nodes_and_subagents_are_questions_and_repeat_no_other_call(team):
    source = '''
@tool
def confirm(what: str) -> str:
    """Ask twice."""
    return f"{bool(interrupt(f'Send {what}?'))} {interrupt('How many?', response_schema=int) + 1}"

inner = graph_of(lambda state: {"messages": [("ai", f"{interrupt('Sure?', response_schema=bool)}")]})

@tool
async def consult() -> str:
    """Ask a graph."""
    return (await inner.ainvoke({"messages": []}))["messages"][-1].text

async def think(state):
    bound = chat_model(fake).bind_tools([wire, confirm, consult])
    return {"messages": [await bound.ainvoke([("system", "support"), *state["messages"]])]}

def sign(state):
    said = [each.text for each in state["messages"][2:]]
    return {"messages": [("ai", f"{said} {interrupt({'sign': 'here'})['name']}")]}

tools = ToolNode([wire, confirm, consult], handle_tool_errors=True)
agent = graph_of(think, tools, think, tools, sign, checkpointer=(saver := InMemorySaver()))
'''
    await started(team, source, TABLE + 'subagents = ["consult"]')
    sent = ("wire", {"amount": 1})
    team.scripts["support"] = [call(sent, ("confirm", {"what": "it"})), call(("consult", {}), sent)]
    await team.submit("support")
    for question, text in ("Send it?", "No."), ("How many?", "few"), ("not fit", "2"), ("Sure?", "yes"):
        await answer(team, question, text)
    await answer(team, "here", '{"name": "Ann"}')
    assert (await team.completed())["result"]["text"] == "['sent', 'False 3', '', 'True', 'sent'] Ann"
    assert team.ledger == [[1], [1]] and len(team.model.requests) == 2
    assert not sys.modules["agent_code"].saver.storage


async def test_a_handoff_files_and_a_follow_up(team):
    source = '''
@tool(response_format="content_and_artifact")
def copy(runtime: ToolRuntime):
    """Copy the file."""
    runtime.store.put(("copies",), "a", {"is_done": True})
    return "copied", File("copy.txt", current_run().context.files["a.txt"].content)

@tool
def transfer(runtime: ToolRuntime) -> Command:
    """Hand over."""
    said = {"role": "tool", "content": "over", "tool_call_id": runtime.tool_call_id}
    return Command(goto="expert", graph=Command.PARENT, update={"messages": [*runtime.state["messages"], said]})

graph = StateGraph(MessagesState).add_node("front", create_agent(fake, [copy, transfer], system_prompt="support"))
graph.add_node("expert", create_agent(fake, [wire], system_prompt="expert")).add_edge(START, "front")
agent = graph.compile(store=InMemoryStore())
'''
    await started(team, source, TABLE + 'tools = { wire = "propose" }')
    team.scripts["support"] = [call(("copy", {})), call(("transfer", {}))]
    team.scripts["expert"] = lambda it: say("Sent.") if len(it["messages"]) > 6 else call(("wire", {"amount": 2}))
    await team.submit("support", conversation="c", inputs={"a": {"file": {"name": "a.txt", "text": "Hake"}}})
    (proposal,) = (await team.waiting())["proposals"]
    await team.request("approve", id="m", proposal=proposal["id"])
    result = (await team.completed())["result"]
    assert (result["text"], [each["name"] for each in result["artifacts"]]) == ("Sent.", ["copy.txt"])
    assert "Hake" in str(team.model.requests[0]) and len(team.model.requests[-1]["messages"]) == 8

    team.scripts["support"] = lambda _: say("Welcome.")
    await team.submit("support", "Thanks.", id="next", conversation="c")
    assert (await team.completed("next"))["result"]["text"] == "Welcome."
    assert [each["content"][:5] for each in team.model.requests[-1]["messages"][2:]] == ["Sent.", "Thank"]


async def test_what_escapes_in_a_run_is_refused_by_name_even_if_the_error_is_caught(team):
    source = '''
inner = create_agent(fake)

@tool
def nested() -> str:
    """Ask another agent."""
    return inner.invoke({"messages": ["Hello."]})["messages"][-1].text

class State(TypedDict):
    objective: str

def tool_call(name):
    return [{"name": name, "args": {}, "id": "1", "type": "tool_call"}]

async def stream(runtime):
    async for _ in fake.astream("Hello.", {"callbacks": []}):
        record("streamed")

async def blocking(runtime):
    chat_model(fake).invoke("Hello.")

ways = {
    "model": lambda _: fake.ainvoke("Hello."),
    "stream": stream,
    "blocking": blocking,
    "tool": lambda _: wire.ainvoke({"amount": 1}),
    "hosted": lambda _: chat_model(fake).bind_tools([{"type": "web_search_20250305", "name": "web"}]).ainvoke("Hi."),
    "image": lambda _: chat_model(fake).ainvoke([("user", [{"type": "image", "file_id": "a"}])]),
    "nested": lambda _: ToolNode([nested]).ainvoke(tool_call("nested")),
    "store": lambda runtime: runtime.store.aput(("a",), "b", {}),
}

async def escape(state, runtime):
    try:
        await ways[state["objective"]](runtime)
    except Exception:
        pass

agent = graph_of(escape, state=State, store=InMemoryStore())
'''
    await started(team, source, TABLE + 'tools = { nested = "auto" }')
    for way, named in {
        "model": "the model GenericFakeChatModel is called directly",
        "stream": "the model GenericFakeChatModel is called directly",
        "blocking": "await ainvoke()",
        "tool": "the tool wire is called directly",
        "hosted": "web_search_20250305 is hosted",
        "image": "a block of type image",
        "nested": "the tool nested asks a model",
        "store": "the store InMemoryStore is used outside a tool",
    }.items():
        await team.submit("support", way, id=way)
        error = (await team.ended(way))["error"]
        assert error["code"] == "ungoverned" and named in error["message"], way
    assert not team.ledger and not team.model.requests
    assert next(sys.modules["agent_code"].fake.messages) == "unseen"


@pytest.mark.parametrize(
    ("agent", "named"),
    [
        ("agents.create_agent(fake, [wire])", "the tools in the node .*; nor the model GenericFakeChatModel"),
        ("graph_of(lambda state: fake.invoke('Hi.'))", "the model GenericFakeChatModel in the node n0"),
        ("graph_of(prebuilt.ToolNode([wire]))", "the tools in the node n0"),
        ("create_agent(fake, [{'type': 'web_search'}])", "the tool web_search, which a provider hosts"),
        ("create_agent(fake, middleware=[SummarizationMiddleware(fake)])", "in SummarizationMiddleware"),
        ("create_agent(fake, [wire], interrupt_before=['tools'])", "the breakpoints of interrupt_before"),
        ("create_agent(fake, context_schema=TypedDict('Desk', {'user': str}))", "the agent needs a Desk"),
        ("StateGraph(MessagesState)", r"compile\(\) returns, and this is a StateGraph"),
    ],
)
async def test_what_can_be_seen_without_a_run_is_refused_at_load(team, agent, named):
    install(team, f"{HEADER}\nagent = {agent}", TABLE)
    with pytest.raises(RemitError, match=named):
        await team.here(serve=False)


def test_outside_a_mission_the_agent_uses_its_own_model_and_interrupts():
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    from remit.for_langchain import chat_model, create_agent

    class Fake(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    def double(number: int) -> int:
        """Double a number."""
        return number * 2

    fake = Fake(
        messages=iter([AIMessage("", tool_calls=[{"name": "double", "args": {"number": 2}, "id": "1"}]), "A", "B"])
    )
    review, config = HumanInTheLoopMiddleware({"double": True}), {"configurable": {"thread_id": "1"}}
    agent = create_agent(fake, [double], middleware=[review], checkpointer=InMemorySaver())
    assert agent.invoke({"messages": ["Go."]}, config)["__interrupt__"]
    messages = agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)["messages"]
    assert [each.text for each in messages[2:]] == ["4", "A"]
    assert chat_model(fake).bind_tools([double]).invoke("Go.").text == "B"


@pytest.mark.long
async def test_check_needs_no_key_for_a_providers_model(team, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    source = "from langchain_openai import ChatOpenAI\nagent = create_agent(ChatOpenAI(model='gpt-5'), [wire])"
    install(team, HEADER + source, TABLE)
    _, output, _ = await team.remit("check", "--json")
    assert "its own tools: wire (auto, write)" in output
