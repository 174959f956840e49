"""The refund agent of `support/code_agent.py`, in Pydantic AI. It knows nothing of Remit."""

from dataclasses import dataclass, field

from ledger import record
from pydantic import BaseModel
from pydantic_ai import Agent, RunContext


@dataclass
class Desk:
    user: str
    seen: list[str] = field(default_factory=list)


class Resolution(BaseModel):
    refunded: int


def make_deps(context):
    return Desk(context.user)


agent = Agent("openai:gpt-5", deps_type=Desk, output_type=Resolution, system_prompt="support")
expert = Agent("anthropic:claude-sonnet-4-5", instructions="expert")


@agent.tool
async def look_up(ctx: RunContext[Desk], order: str) -> dict:
    record("look_up", order)
    ctx.deps.seen.append(order)
    return {"order": order, "total": 40}


@agent.tool
def refund(ctx: RunContext[Desk], order: str, amount: int) -> str:
    record("refund", order, amount, ctx.deps.user, sorted(ctx.deps.seen))
    return f"refunded {amount}"


@agent.tool_plain
async def consult(question: str) -> str:
    return (await expert.run(question)).output


@expert.tool_plain
async def rules() -> str:
    record("rules")
    return "Refund up to the total."
