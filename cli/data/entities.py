"""`remit entities`: the people, organisations and places in what the user's missions have read."""

import click

from .. import clocks
from ..invocation import Invocation
from ..options import client_command, limit_option
from ..runtime.session import ask
from ..terminal import output

_MORE = ("There are more; --limit shows up to 1,000.", "dim")


@click.group()
def entities() -> None:
    """See who and what your research has read about."""


@entities.command("list")
@click.argument("words", nargs=-1)
@limit_option(50)
@client_command
def list_(invocation: Invocation, words: tuple[str, ...], limit: int) -> None:
    """List entities, the most often named first."""
    if not (page := ask(invocation, lambda client: client.entity_list(query=" ".join(words), limit=min(limit, 1000)))):
        return
    if not page["entities"]:
        output.say("No entities." if words else "No entities. [research.entities] has research keep them.")
    for each in page["entities"]:
        also = f"; also {', '.join(each['spellings'])}" * bool(each["spellings"])
        output.say(output.line(f"{each['name']} ({each['kind']}): {each['passages']}{also}"))
    if page["next"]:
        output.say(_MORE, stderr=True)


@entities.command()
@click.argument("name", nargs=-1, required=True)
@limit_option(10)
@client_command
def show(invocation: Invocation, name: tuple[str, ...], limit: int) -> None:
    """Show an entity, and the passages that name it."""
    if not (found := ask(invocation, lambda client: client.entity_get(name=" ".join(name), limit=min(limit, 1000)))):
        return
    output.say(output.line(f"{found['name']} ({found['kind']})", "bold"))
    if found["related"]:
        output.say(output.line(f"Named with {', '.join(each['name'] for each in found['related'])}"))
    for each in found["passages"]:
        output.say(output.line(f"{each['url']}  mission {each['mission']}  {clocks.phrase(each['created'])}", "dim"))
        output.say(output.quoted(each["text"]))
    if found["next"]:
        output.say(_MORE, stderr=True)


@entities.command()
@click.argument("url")
@client_command
def forget(invocation: Invocation, url: str) -> None:
    """Erase what was kept of one page."""
    if found := ask(invocation, lambda client: client.entity_forget(url=url)):
        output.say(output.line(f"Forgot {url}" if found["forgotten"] else f"Nothing is kept of {url}"))
