"""The refund agent of `support/code_agent.py`, in LangChain. Only the import of `create_agent` is changed."""

from dataclasses import dataclass, field

from langchain.tools import ToolRuntime, tool
from ledger import record
from pydantic import BaseModel

from remit.for_langchain import create_agent


@dataclass
class Desk:
    user: str
    seen: list[str] = field(default_factory=list)


class Resolution(BaseModel):
    refunded: int


def make_deps(context):
    return Desk(context.user)


@tool
async def look_up(order: str, runtime: ToolRuntime[Desk]) -> dict:
    """Look an order up."""
    record("look_up", order)
    runtime.context.seen.append(order)
    return {"order": order, "total": 40}


@tool
def refund(order: str, amount: int, runtime: ToolRuntime[Desk]) -> str:
    """Refund an order."""
    record("refund", order, amount, runtime.context.user, sorted(runtime.context.seen))
    return f"refunded {amount}"


@tool
def rules() -> str:
    """Read the rules."""
    record("rules")
    return "Refund up to the total."


@tool
def consult(question: str) -> str:
    """Ask the expert."""
    return expert.invoke({"messages": [{"role": "user", "content": question}]})["messages"][-1].text


expert = create_agent("anthropic:claude-sonnet-4-5", [rules], system_prompt="expert")
agent = create_agent(
    "openai:gpt-5", [look_up, refund, consult], system_prompt="support", context_schema=Desk, response_format=Resolution
)
