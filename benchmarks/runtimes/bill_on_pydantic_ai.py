"""Pydantic AI's side of bill.py. It reads the work as JSON on standard input."""

import asyncio
import json
import sys

from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider


def ask(question: str) -> str:
    """Ask the user a question and wait for the answer. Use it only when you cannot go on without them."""
    return input(question)


async def main(work):
    tools = {}
    exec(work["tool"], tools)
    for run in work["runs"]:
        if run["vendor"] == "anthropic":
            model = AnthropicModel(run["model"], provider=AnthropicProvider(base_url=run["origin"], api_key="none"))
        else:
            provider = OpenAIProvider(base_url=f"{run['origin']}/v1", api_key="none")
            model = OpenAIChatModel(run["model"], provider=provider)
        offered = [tools["read_page"], ask] if work["ask"] else [tools["read_page"]]
        agent, history = Agent(model, instructions=work["instructions"], tools=offered), []
        for question in run["questions"]:
            async with agent.iter(question, message_history=history) as steps:
                async for node in steps:
                    if Agent.is_model_request_node(node):
                        async with node.stream(steps.ctx) as events:
                            _ = [event async for event in events]
            history = steps.result.all_messages()


asyncio.run(main(json.load(sys.stdin)))
