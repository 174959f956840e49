"""A Pydantic AI agent. It imports nothing of Remit, and also runs without it."""

from pydantic import BaseModel
from pydantic_ai import Agent

TOTALS = {"B-1042": 40}


class Resolution(BaseModel):
    """What the customer is told."""

    message: str
    refunded: int


agent = Agent("openai:gpt-5", output_type=Resolution, instructions="Refund orders that arrived broken.")


@agent.tool_plain
def find_order(number: str) -> str:
    """Look an order up."""
    return f"{number} cost {TOTALS[number]} EUR." if number in TOTALS else "There is no such order."


@agent.tool_plain
def refund(number: str, amount: int) -> str:
    """Pay an amount in EUR back."""
    return f"Paid {amount} EUR back for {number}."
