"""A Pydantic AI agent, with another inside one of its tools."""

from chaos.code_agents import work
from pydantic_ai import Agent, RunContext


async def peek(context: RunContext[work.Notes], call: str) -> str:
    return await work.peek(context.deps, call)


async def own_post(context: RunContext[work.Notes], call: str) -> str:
    return await work.own_write("own_post", context.deps, call)


async def own_pay(context: RunContext[work.Notes], call: str) -> str:
    return await work.own_write("own_pay", context.deps, call)


async def consult(context: RunContext[work.Notes], request: str, call: str) -> str:
    return (await adviser.run(request, deps=context.deps)).output


adviser = Agent("openai:unused", deps_type=work.Notes, instructions="Advise.", tools=[own_pay])
agent = Agent("openai:unused", deps_type=work.Notes, tools=[peek, own_post, own_pay, consult])
