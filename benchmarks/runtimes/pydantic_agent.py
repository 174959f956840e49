"""The reference mission as a Pydantic AI agent. Remit and DBOS run this same one."""

from mission import TEXT
from pydantic_ai import Agent


async def step(n: int) -> str:
    """A write."""
    return TEXT


def make_agent(model=None, tool=step, capabilities=()):
    return Agent(model, name="reference", instructions="Work.", tools=[tool], capabilities=capabilities)


agent = make_agent()
