"""A function of `remit.Run`, with a loop of its own."""

import asyncio
from functools import partial

from chaos.code_agents import work

from remit import Run, ToolSpec


async def agent(run: Run) -> str:
    own = {name: partial(work.own_write, name, run.deps) for name in ("own_post", "own_pay")}
    own["peek"] = partial(work.peek, run.deps)

    async def consult(request, call):
        return await converse(request)

    async def converse(text):
        messages = [text]
        tools = [*run.tools, *(ToolSpec(name, "", {"type": "object"}) for name in own)]
        while (reply := await run.model(messages, tools=tools)).calls:
            outcomes = await asyncio.gather(*(run.call(call, function=own.get(call.name)) for call in reply.calls))
            messages += [reply.message, *(outcome.message for outcome in outcomes)]
        return reply.text

    own["consult"] = consult
    return await converse(run.opening)
