"""Bills a 15-step task and a 20-turn conversation by each vendor's caching rules, for Remit and for Pydantic AI.

Exits with 1 if one of Remit's bills is above a third of its uncached one, or above the peer's.
docs/guides/caching.md has the method.
"""

import asyncio
import contextlib
import json
import os
import subprocess
import sys

from compare import HERE, PEERS
from stack import stack

# isort: split
from support.claude_service import LEAST_CACHED, ClaudeService, tokens
from support.model_server import ModelServer, call, say

MODELS = {"anthropic": "claude-sonnet-5-5", "openai": "gpt-5.4"}
PRICES = {"input_tokens": 3, "cache_read_input_tokens": 0.3, "cache_creation_input_tokens": 3.75, "output_tokens": 15}
"""Dollars a million. They are the same for both vendors, so that only their rules differ."""
INSTRUCTIONS = " ".join(f"Rule {n}: answer from the handbook, and name the page." for n in range(110))
TOOL = '''def read_page(number: int) -> str:
    """Read a page of the handbook."""
    return f"Page {number} says that parcels go out on weekdays. " * 60
'''
ANSWER = say("Parcels go out on weekdays. " * 10)
WORK = {
    "15-step task": (["Sum up the handbook."], [*(call(("read_page", {"number": n})) for n in range(14)), ANSWER]),
    "20-turn conversation": (
        [f"What does page {n} say?" for n in range(20)],
        [reply for n in range(20) for reply in (call(("read_page", {"number": n})), ANSWER)],
    ),
}
"""The user's questions, and the model's replies."""


class OpenAIService:
    """Caches as OpenAI does unasked: the longest prefix seen before, from 1,024 tokens on, in steps of 128."""

    def __init__(self, script):
        self.script, self.usages, self._seen = script, [], []

    def __call__(self, body):
        text = json.dumps([body.get("tools"), body["messages"]], ensure_ascii=False)
        same = max((len(os.path.commonprefix([text, seen])) for seen in self._seen), default=0) // 4  # noqa: RUF071
        read = same // 128 * 128 if same >= LEAST_CACHED else 0
        self._seen.append(text)
        answer = self.script(body)
        usage = {"input_tokens": len(text) // 4 - read, "cache_read_input_tokens": read}
        self.usages.append(usage | {"output_tokens": tokens([answer.text, answer.calls])})
        return answer


def service_for(vendor, work):
    replies = iter(WORK[work][1])
    return (ClaudeService if vendor == "anthropic" else OpenAIService)(lambda body: next(replies))


def bill(service, work, cached=True):
    assert len(service.usages) == len(WORK[work][1]), "the work was not done as scripted"
    prices = PRICES if cached else PRICES | {name: PRICES["input_tokens"] for name in PRICES if "cache" in name}
    return sum(prices[name] * count for usage in service.usages for name, count in usage.items()) / 10**6


async def on_remit(cases):
    services = {}
    async with stack() as team:
        (team.folder / "tools.py").write_text(f'from remit import tool\n@tool(effect="read")\n{TOOL}')
        tables = (
            f'[models.{vendor}]\nprovider = "{vendor}"\nmodel = "{model}"\nbase_url = "{team.model.base_url}"\n'
            f'[agents.{vendor}]\nmodel = "{vendor}"\ninstructions = "{INSTRUCTIONS}"\ntools.read_page = "auto"\n'
            for vendor, model in MODELS.items()
        )
        team.config.write_text('tools = ["tools.py"]\n' + "".join(tables))
        await team.here()
        for number, (vendor, work) in enumerate(cases):
            team.model.respond = services[vendor, work] = service_for(vendor, work)
            for turn, question in enumerate(WORK[work][0]):
                await team.submit(vendor, question, id := f"m{number}-{turn}", conversation=f"c{number}")
                await team.completed(id)
    return services


async def on_peer(cases, ask):
    """With `ask`, it also offers the tool for questions that Remit always offers."""
    services, runs = {case: service_for(*case) for case in cases}, []
    async with contextlib.AsyncExitStack() as servers:
        for (vendor, work), service in services.items():
            origin = (await servers.enter_async_context(ModelServer(service))).origin
            runs.append({"vendor": vendor, "model": MODELS[vendor], "origin": origin, "questions": WORK[work][0]})
        given = json.dumps({"instructions": INSTRUCTIONS, "tool": TOOL, "ask": ask, "runs": runs}).encode()
        command = [PEERS / "venv/bin/python", HERE / "runtimes/bill_on_pydantic_ai.py"]
        await asyncio.to_thread(subprocess.run, command, input=given, check=True)
    return services


async def main():
    cases, holds = [(vendor, work) for vendor in MODELS for work in WORK], True
    ours, *peers = await asyncio.gather(on_remit(cases), on_peer(cases, ask=False), on_peer(cases, ask=True))
    print("| Rules | Work | Remit | Remit, uncached | Share | Pydantic AI | The same, with `ask` |")
    print("|---" * 7 + "|")
    for case in cases:
        vendor, work = case
        paid, uncached = bill(ours[case], work), bill(ours[case], work, cached=False)
        peer, asking = (bill(each[case], work) for each in peers)
        row = f"${paid:.4f} | ${uncached:.4f} | {paid / uncached:.0%} | ${peer:.4f} | ${asking:.4f}"
        print(f"| {vendor} | {work} | {row} |")
        holds &= paid <= min(uncached / 3, peer)
    return holds


if __name__ == "__main__":
    if not (PEERS / "venv").exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS / "venv"], check=True)
        subprocess.run([PEERS / "venv/bin/pip", "install", "--quiet", "-r", HERE / "peers.txt"], check=True)
    sys.exit(0 if asyncio.run(main()) else 1)
