"""The refund agent of `support/code_agent.py`, in the OpenAI Agents SDK. It knows nothing of Remit."""

from dataclasses import dataclass, field

from agents import Agent, RunContextWrapper, function_tool
from ledger import record
from pydantic import BaseModel


@dataclass
class Desk:
    user: str
    seen: list[str] = field(default_factory=list)


@dataclass
class Question:
    question: str


class Resolution(BaseModel):
    refunded: int


def make_deps(context):
    return Desk(context.user)


@function_tool
async def look_up(ctx: RunContextWrapper[Desk], order: str) -> dict:
    record("look_up", order)
    ctx.context.seen.append(order)
    return {"order": order, "total": 40}


@function_tool
def refund(ctx: RunContextWrapper[Desk], order: str, amount: int) -> str:
    record("refund", order, amount, ctx.context.user, sorted(ctx.context.seen))
    return f"refunded {amount}"


@function_tool
async def rules() -> str:
    record("rules")
    return "Refund up to the total."


expert = Agent("Expert", instructions="expert", model="gpt-5-mini", tools=[rules])
consult = expert.as_tool("consult", "Ask about the rules.", parameters=Question)
agent = Agent[Desk]("Support", instructions="support", output_type=Resolution, tools=[look_up, consult, refund])
