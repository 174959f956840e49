"""`remit run` and `follow`: submit a mission or pick one up, and show it live."""

import asyncio
import secrets
from typing import Any

import click

from ...api.mission_replies import Mission
from ...base.errors import RemitError
from ...base.json import Json
from ...client.over_nats import NatsClient
from ...events.ids import checked_id
from ...events.values import FINAL_STATES
from .. import inputs
from ..invocation import INTERRUPTED, Invocation
from ..options import Amount, client_command, fingerprint_option, private_option
from ..runtime.session import with_client
from ..runtime.stopping import absorb_signal
from ..terminal import mission_view, output
from ..terminal.displays import Display, LiveDisplay, PlainDisplay
from ..terminal.sanitize import as_json
from .follower import MissionFollower, is_interactive

_LIMITS = ("tokens", "cost", "seconds", "steps", "tasks", "hops", "on_budget")


_wait_option = click.option("--wait", is_flag=True, help="Ask nothing, and wait while others decide.")


@click.command()
@click.argument("words", metavar="AGENT OBJECTIVE...", nargs=-1, required=True)
@click.option("--id", metavar="ID", help="The mission's id. The same request twice is one mission.")
@click.option("--conversation", metavar="ID", help="Build on the earlier missions that named this conversation.")
@click.option("--input", "pairs", metavar="NAME=VALUE", multiple=True, help="An input, as the agent's schema reads it.")
@click.option("--file", "files", metavar="[NAME=]PATH", multiple=True, help="A file to send along, of up to 100 MiB.")
@private_option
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
@click.option("--days", type=float, metavar="N", help="With --on: how long the grant lasts.  [default: 7]")
@fingerprint_option
@_wait_option
@client_command
def run(invocation: Invocation, words: tuple[str, ...], id: str | None, wait: bool, **given: Any) -> int:
    """Give an agent a mission, and follow it live.

    Starts what it needs if nothing is up, and asks for decisions in place. Ctrl-C leaves the mission to be picked up
    later with `remit follow`.
    """
    if len(words) == 1 and not given["skill"]:
        raise click.UsageError("give an AGENT and an OBJECTIVE")
    if given["on"] is None and (given["grant"] or given["fingerprint"] or given["days"] is not None):
        raise click.UsageError("--grant, --days and --fingerprint go with --on")
    if given["on"] is not None and (wait or given["conversation"]):
        raise click.UsageError("--on goes with neither --wait nor --conversation")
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
    if given["private"]:
        request["private"] = inputs.gather_private(given["private"])
    if given["on"] is not None:
        from ..sync.grant import issue_grant

        terms = (given["on"], given["fingerprint"], given["grant"], given["days"])
        return issue_grant(invocation, *terms, mission=id, body=request)
    return run_mission(invocation, id, request, waits=wait)


@click.command()
@click.argument("id")
@_wait_option
@client_command
def follow(invocation: Invocation, id: str, wait: bool) -> int:
    """Pick a mission up again, as `run` would go on."""
    return run_mission(invocation, id, None, waits=wait)


def run_mission(invocation: Invocation, id: str | None, request: Json | None, *, waits: bool) -> int:
    """Submits `request`, if there is one, and follows the mission. Returns the exit code."""
    may_exist = request is not None and id is not None
    id = secrets.token_hex(5) if id is None else checked_id(id)
    asks = is_interactive() and not (waits or invocation.json)

    async def work(client: NatsClient) -> int:
        nonlocal request, may_exist  # A second attempt must not take the first one's mission for an old one.
        display = display_for(invocation)
        request = request and await inputs.fit_to_agent(client, request)
        if request and may_exist and await _exists(client, id):
            await client.submit(id=id, **request)  # Refused, unless this is that mission's request again.
            display.notice(f"Mission {id} already existed, so nothing new was started. Another --id starts a new one.")
            request = None
        may_exist = False
        follower, interrupted = MissionFollower(client, id, display), False
        try:
            await follower.follow(await follower.open(request), asks=asks, waits=waits)
        except asyncio.CancelledError:
            absorb_signal()
            interrupted = True
        except RemitError as error:
            if display.mission is None:
                raise
            raise RemitError(error.code, f"{error.message}; `{invocation.command('follow', id)}` resumes") from None
        finally:
            display.close()
        if (mission := display.mission) is None:
            _say_how_to_follow(invocation, id, "was not confirmed yet, but may be under way")
            return INTERRUPTED
        report(invocation, mission, client, is_shown=asks)
        if interrupted and mission["state"] not in FINAL_STATES:
            return INTERRUPTED
        return 0 if mission["state"] == "completed" else 1

    runs = (request["agent"],) if request and request["agent"] else ()
    return with_client(invocation, work, runs=runs, resumes=request is None)


async def _exists(client: NatsClient, id: str) -> bool:
    try:
        return bool(await client.get(id=id))
    except RemitError as error:
        if error.code != "not_found":
            raise
        return False


def display_for(invocation: Invocation, *, is_brief: bool = False) -> Display:
    if invocation.json:
        return Display()
    return LiveDisplay(is_brief=is_brief) if output.console(stderr=True).is_interactive else PlainDisplay()


def report(invocation: Invocation, mission: Mission, client: NatsClient, *, is_shown: bool) -> None:
    """Print the mission's result, or what it waits for and how to pick it up again."""
    if invocation.json:
        print(as_json(mission), flush=True)
        return
    print_answer(invocation, mission)
    if mission["state"] in FINAL_STATES:
        tokens, id = mission_view.spent(mission["usage"]), mission["id"]
        output.say(
            "\n", output.line(f"{mission['state']} · {tokens} · {invocation.command('show', id)}", "dim"), stderr=True
        )
        return
    mission_view.print_waiting(invocation, mission, with_panels=not is_shown, stderr=True)
    kept = "is waiting" if mission["state"] == "input_required" else "is kept" if client.broker == "own" else "goes on"
    _say_how_to_follow(invocation, mission["id"], kept)
    if client.broker == "own":
        up = Invocation(invocation.config).command("up")
        output.say(
            output.line(f"Nothing is left running: that starts Remit again, and so does `{up}`.", "dim"), stderr=True
        )


def print_answer(invocation: Invocation, mission: Mission) -> None:
    """Print the mission's outcome. Where a workflow names one field as its answer, print only that field."""
    result = mission["result"]
    if result and isinstance(data := result["data"], dict) and result["text"] and result["text"] in data.values():
        mission = {**mission, "result": {**result, "data": None}}
    mission_view.print_outcome(invocation, mission)


def _say_how_to_follow(invocation: Invocation, id: str, state: str) -> None:
    following = output.line(invocation.command("follow", id), "bold")
    output.say(f"Mission {id} {state}. Pick it up again with:\n  ", following, stderr=True)
