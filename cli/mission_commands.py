"""The commands that a first mission needs. Each imports what it needs when it runs, to keep --help quick."""

from typing import Any

import click

from .grant_commands import fingerprint_option
from .invocation import Invocation, client_options, config_option, pass_invocation
from .options import Amount

_LIMITS = ("tokens", "cost", "seconds", "steps", "tasks", "hops", "on_budget")

_wait_option = click.option("--wait", is_flag=True, help="Ask nothing, and wait while others decide.")


@click.command()
@click.option(
    "--provider", metavar="NAME", help="ollama, openai, anthropic, gemini, openrouter, groq, together, script."
)
@click.option("--model", metavar="NAME", help="The provider's name for the model.")
@click.option("--base-url", metavar="URL", help="The server, where it is not the provider's usual one.")
@config_option
@pass_invocation
def init(invocation: Invocation, provider: str | None, model: str | None, base_url: str | None) -> None:
    """Write a small working remit.toml and tools.py.

    On a terminal it asks which model to use. Otherwise it takes --provider, or else a rehearsal script.
    It never overwrites a file.
    """
    from . import initial

    initial.init(invocation, provider, model, base_url)


@click.command()
@click.argument("words", metavar="AGENT OBJECTIVE...", nargs=-1, required=True)
@click.option("--id", metavar="ID", help="The mission's id. The same request twice is one mission.")
@click.option("--conversation", metavar="ID", help="Build on the earlier missions that named this conversation.")
@click.option("--input", "pairs", metavar="NAME=VALUE", multiple=True, help="An input, as the agent's schema reads it.")
@click.option("--file", "files", metavar="[NAME=]PATH", multiple=True, help="A file to send along.")
@click.option("--skill", metavar="NAME", help="The skill to use. AGENT may then be left out, if OBJECTIVE is quoted.")
@click.option(
    "--read-only/--no-read-only",
    default=None,
    help="Let no agent call a tool that changes anything. In a conversation it lasts, as limits do.",
)
@click.option("--tokens", type=click.IntRange(min=1), metavar="N", help="Use at most this many tokens.")
@click.option("--cost", type=Amount(10**9), metavar="AMOUNT", help="Spend at most this much money.")
@click.option("--seconds", type=Amount(10**8), metavar="N", help="End within this time.")
@click.option("--steps", type=click.IntRange(min=1), metavar="N", help="At most this many model calls in each task.")
@click.option("--tasks", type=click.IntRange(min=1), metavar="N", help="At most this many tasks.")
@click.option("--hops", type=click.IntRange(min=0), metavar="N", help="Delegate at most this deep.")
@click.option(
    "--on-budget", type=click.Choice(["fail", "wait"], case_sensitive=False), help="Fail, or wait for a top-up."
)
@click.option("--on", metavar="WORKER", help="On a device: run it in the background on this named worker.")
@click.option("--grant", metavar="MODULE[/ID],...", multiple=True, help="With --on: the records it may use.")
@fingerprint_option
@_wait_option
@client_options
@pass_invocation
def run(invocation: Invocation, words: tuple[str, ...], id: str | None, wait: bool, **given: Any) -> int:
    """Give an agent a mission, and follow it live.

    Starts what it needs if nothing is up, and asks for decisions in place. Ctrl-C leaves the mission to be picked up
    later with `remit follow`.
    """
    if len(words) == 1 and not given["skill"]:
        raise click.UsageError("give an AGENT and an OBJECTIVE")
    if given["on"] is None and (given["grant"] or given["fingerprint"]):
        raise click.UsageError("--grant and --fingerprint go with --on")
    if given["on"] is not None and (wait or given["conversation"]):
        raise click.UsageError("--on goes with neither --wait nor --conversation")
    from . import inputs, running

    agent, objective = (words[0].strip(), words[1:]) if len(words) > 1 else (None, words)
    request = {
        "agent": agent,
        "objective": " ".join(objective),
        "inputs": inputs.gather_inputs(given["pairs"], given["files"]),
        "skill": given["skill"],
        "conversation": given["conversation"],
        "read_only": given["read_only"],
        "limits": {name: given[name] for name in _LIMITS if given[name] is not None},
    }
    if given["on"] is not None:
        from . import granting

        return granting.add(invocation, given["on"], given["fingerprint"], given["grant"], mission=id, body=request)
    return running.run(invocation, id, request, waits=wait)


@click.command()
@click.argument("id")
@_wait_option
@client_options
@pass_invocation
def follow(invocation: Invocation, id: str, wait: bool) -> int:
    """Pick a mission up again, as `run` would go on."""
    from . import running

    return running.run(invocation, id, None, waits=wait)
