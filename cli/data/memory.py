"""`remit memory`: an agent's memories of the user, and the user's notes for it."""

import sys

import click

from ...api.memory import MemoryPage
from ...client.over_nats import NatsClient
from .. import clocks
from ..invocation import Invocation
from ..options import client_command, limit_option
from ..runtime.session import ask, with_client
from ..terminal import output
from ..terminal.sanitize import as_json, inert


@click.group()
def memory() -> None:
    """See and change what agents remember of you."""


@memory.command("list")
@click.argument("agent", required=False)
@limit_option(50)
@client_command
def list_(invocation: Invocation, agent: str | None, limit: int) -> None:
    """List memories, the latest first."""

    async def read(client: NatsClient) -> list[MemoryPage]:
        return [page async for page in client.memory_list.pages(limit, agent=agent)]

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


@memory.command()
@click.argument("id")
@client_command
def forget(invocation: Invocation, id: str) -> None:
    """Erase one memory."""
    if found := ask(invocation, lambda client: client.memory_forget(id=id)):
        output.say(output.line(f"Forgot {found['forgotten']}"))


@memory.command()
@click.argument("agent")
@click.option("--set", "text", metavar="TEXT", help="Replace them. - reads standard input, and '' erases them.")
@client_command
def notes(invocation: Invocation, agent: str, text: str | None) -> None:
    """Show or replace the notes that an agent always sees."""
    try:
        text = sys.stdin.buffer.read(100_000).decode() if text == "-" else text
    except UnicodeError:
        raise click.UsageError("standard input is not UTF-8 text") from None
    if not (found := ask(invocation, lambda client: client.memory_notes(agent=agent, text=text))):
        return
    if not found["text"]:
        output.say(output.line(f"You keep no notes for {found['agent']}."), stderr=True)
    elif text is None:
        print(inert(found["text"]))
    else:
        output.say(output.line(f"Saved your notes for {found['agent']}"))
