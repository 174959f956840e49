"""A LangChain agent and a hand-built LangGraph graph, each with another agent inside one of its tools."""

from chaos.code_agents import work
from langchain.tools import ToolRuntime, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

from remit.for_langchain import ToolNode, chat_model, create_agent


@tool
async def peek(runtime: ToolRuntime[work.Notes], call: str) -> str:
    """A read that changes the context."""
    return await work.peek(runtime.context, call)


@tool
async def own_post(runtime: ToolRuntime[work.Notes], call: str) -> str:
    """A write that needs no approval."""
    return await work.own_write("own_post", runtime.context, call)


@tool
async def own_pay(runtime: ToolRuntime[work.Notes], call: str) -> str:
    """A write that needs approval."""
    return await work.own_write("own_pay", runtime.context, call)


@tool
async def consult(runtime: ToolRuntime[work.Notes], request: str, call: str) -> str:
    """Ask the adviser."""
    return (await adviser.ainvoke({"messages": [request]}, context=runtime.context))["messages"][-1].text


TOOLS = [peek, own_post, own_pay, consult]
adviser = create_agent("openai:unused", [own_pay], system_prompt="Advise.", context_schema=work.Notes)
agent = create_agent("openai:unused", TOOLS, system_prompt="Work.", context_schema=work.Notes)
model = chat_model("openai:unused").bind_tools(TOOLS)


async def think(state: MessagesState) -> dict:
    return {"messages": [await model.ainvoke([("system", "Work."), *state["messages"]])]}


builder = StateGraph(MessagesState, context_schema=work.Notes)
builder.add_node(think).add_node("tools", ToolNode(TOOLS))
graph = (
    builder.add_edge(START, "think")
    .add_conditional_edges("think", tools_condition)
    .add_edge("tools", "think")
    .compile()
)
