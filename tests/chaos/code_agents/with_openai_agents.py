"""An agent of the OpenAI Agents SDK, with another inside one of its tools."""

from agents import Agent, RunContextWrapper, Runner, function_tool
from chaos.code_agents import work


@function_tool
async def peek(context: RunContextWrapper[work.Notes], call: str) -> str:
    return await work.peek(context.context, call)


@function_tool
async def own_post(context: RunContextWrapper[work.Notes], call: str) -> str:
    return await work.own_write("own_post", context.context, call)


@function_tool
async def own_pay(context: RunContextWrapper[work.Notes], call: str) -> str:
    return await work.own_write("own_pay", context.context, call)


@function_tool
async def consult(context: RunContextWrapper[work.Notes], request: str, call: str) -> str:
    return (await Runner.run(adviser, request, context=context.context)).final_output


adviser = Agent[work.Notes](name="adviser", instructions="Advise.", tools=[own_pay])
agent = Agent[work.Notes](name="lead", instructions="Work.", tools=[peek, own_post, own_pay, consult])
