"""The agents' tools. They ignore the idempotency key, so a write that runs twice shows twice."""

import asyncio

from chaos.bait import linger
from chaos.ledger import note

from remit import File, ToolContext, tool


async def write(name, context, call):
    entry = {"tool": name, "mission": context.mission, "task": context.task, "call": call}
    note("ledger", "began", **entry)
    await asyncio.sleep(0.05)
    note("ledger", "wrote", **entry)
    await asyncio.sleep(0.15)
    await linger(context.mission)
    return "written"


@tool
async def post(context: ToolContext, call: str) -> str:
    """A write that needs no approval."""
    return await write("post", context, call)


@tool
async def pay(context: ToolContext, call: str) -> str:
    """A write that needs approval."""
    return await write("pay", context, call)


@tool(effect="read")
async def look(call: str, size: int = 0) -> str | File:
    """A read. A file goes to the object store, and is fetched for each later write."""
    await asyncio.sleep(0.02)
    return File("found.txt", "r" * size) if size else "nothing"
