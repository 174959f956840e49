"""The tools of a bicycle shop's help desk. The orders are made up."""

from typing import Annotated, Literal

from pydantic import Field

from remit import ToolContext, tool

ORDERS = {"B-1042": "a touring bicycle, due on Friday", "B-1077": "two panniers, due on Monday"}
POLICIES = {
    "returns": "Unused goods can be returned within 30 days.",
    "shipping": "Shipping is free above 50 EUR, and takes three working days.",
}


@tool(effect="read")
def policy(topic: Literal["returns", "shipping"]) -> str:
    """Look up the shop's policy."""
    return POLICIES[topic]


@tool(effect="read")
def find_order(context: ToolContext, number: Annotated[str, Field(pattern=r"^B-\d{4}$")]) -> str:
    """Find an order, and make it the one that this conversation is about."""
    if number not in ORDERS:
        return f"There is no order {number}."
    context.state["order"] = number
    return ORDERS[number]


@tool
def redirect(context: ToolContext, address: Annotated[str, "Street, number and town"]) -> str:
    """Send this conversation's order to another address."""
    if "order" not in context.state:
        raise ValueError("find the order first")
    return f"Order {context.state['order']} now goes to {address}."
