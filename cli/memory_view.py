"""Memories and notes in the terminal."""

from ..base.json import Json
from . import clocks, output
from .client import Client
from .invocation import Invocation
from .sanitize import as_json, inert
from .session import ask, with_client


def list_(invocation: Invocation, agent: str | None, limit: int) -> None:
    async def read(client: Client) -> list[Json]:
        return [page async for page in client.pages("memory_list", "memories", limit, agent=agent)]

    pages = with_client(invocation, read)
    memories = [memory for page in pages for memory in page["memories"]]
    if invocation.json:
        print(as_json({"memories": memories, "next": pages[-1]["next"]}))
        return
    if not memories:
        output.say("No memories.")
    for each in memories:
        facts = [each["id"], each["agent"], f"mission {each['mission']}", clocks.phrase(each["created"])]
        facts += [f"about {', '.join(each['about'])}"] * bool(each["about"]) + ["untrusted"] * each["untrusted"]
        output.say(output.line("  ".join(facts), "dim"))
        output.say(output.quoted(each["text"]))
    if pages[-1]["next"]:
        output.say(("There are more; --limit shows them.", "dim"), stderr=True)


def forget(invocation: Invocation, id: str) -> None:
    if found := ask(invocation, "memory_forget", id=id):
        output.say(output.line(f"Forgot {found['forgotten']}"))


def notes(invocation: Invocation, agent: str, text: str | None) -> None:
    if not (found := ask(invocation, "memory_notes", agent=agent, text=text)):
        return
    if not found["text"]:
        output.say(output.line(f"You keep no notes for {found['agent']}."), stderr=True)
    elif text is None:
        print(inert(found["text"]))
    else:
        output.say(output.line(f"Saved your notes for {found['agent']}"))
