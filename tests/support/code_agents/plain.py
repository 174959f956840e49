"""The refund agent of `support/code_agent.py`, as a plain function."""

import asyncio
import json
from dataclasses import dataclass, field

from ledger import record

from remit import ToolSpec, current_run


@dataclass
class Desk:
    user: str
    seen: list[str] = field(default_factory=list)


def make_deps(context):
    return Desk(context.user)


async def look_up(order):
    record("look_up", order)
    current_run().deps.seen.append(order)
    return {"order": order, "total": 40}


def refund(order, amount):
    desk = current_run().deps
    record("refund", order, amount, desk.user, sorted(desk.seen))
    return f"refunded {amount}"


async def rules():
    record("rules")
    return "Refund up to the total."


async def consult(question):
    return await converse(current_run(), "expert", [question], [rules])


async def converse(run, system, messages, functions):
    by_name = {each.__name__: each for each in functions}
    tools = [ToolSpec(name, "", {"type": "object", "properties": {}}) for name in by_name]
    while (reply := await run.model(messages, system=system, tools=tools)).calls:
        outcomes = await asyncio.gather(*(run.call(each, function=by_name.get(each.name)) for each in reply.calls))
        messages += [reply.message, *(each.message for each in outcomes)]
    return reply.text


async def agent(run):
    return json.loads(await converse(run, "support", [*run.history, run.opening], [look_up, refund, consult]))
