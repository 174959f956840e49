"""The refund agent of `support/code_agent.py`, as a hand-built graph. Its model and its `ToolNode` are Remit's."""

import operator
from dataclasses import dataclass
from typing import Annotated

from langchain.messages import SystemMessage, ToolMessage
from langchain.tools import ToolRuntime, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command
from ledger import record
from pydantic import BaseModel

from remit.for_langchain import ToolNode, chat_model

model = chat_model("openai:gpt-5")


@dataclass
class Desk:
    user: str


class Resolution(BaseModel):
    refunded: int


class State(MessagesState):
    seen: Annotated[list[str], operator.add]
    structured_response: Resolution


def make_deps(context):
    return Desk(context.user)


@tool
async def look_up(order: str, runtime: ToolRuntime[Desk]) -> Command:
    """Look an order up."""
    record("look_up", order)
    found = ToolMessage(f"{order} cost 40", tool_call_id=runtime.tool_call_id)
    return Command(update={"seen": [order], "messages": [*runtime.state["messages"], found]})


@tool
def refund(order: str, amount: int, runtime: ToolRuntime[Desk]) -> str:
    """Refund an order."""
    record("refund", order, amount, runtime.context.user, sorted(runtime.state["seen"]))
    return f"refunded {amount}"


@tool
def rules() -> str:
    """Read the rules."""
    record("rules")
    return "Refund up to the total."


@tool
async def consult(question: str) -> str:
    """Ask the expert."""
    return (await expert.ainvoke({"messages": [("user", question)]}))["messages"][-1].text


def support(state: State):
    reply = model.bind_tools([look_up, refund, consult, Resolution]).invoke(
        [SystemMessage("support"), *state["messages"]]
    )
    if reply.tool_calls[0]["name"] == "Resolution":
        return {"structured_response": Resolution(**reply.tool_calls[0]["args"])}
    return {"messages": [reply]}


async def advise(state: State):
    return {"messages": [await model.bind_tools([rules]).ainvoke([SystemMessage("expert"), *state["messages"]])]}


def loop(think, tools):
    graph = StateGraph(State, context_schema=Desk).add_node("think", think).add_node("tools", ToolNode(tools))
    graph.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
    return graph.compile()


expert = loop(advise, [rules])
agent = loop(support, [look_up, refund, consult])
