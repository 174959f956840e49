"""The commands that change a mission: `approve`, `reject`, `answer`, `top-up`, `retry` and `cancel`."""

import re
import secrets
import shlex
from collections.abc import Callable, Sequence
from typing import Any

import click

from ...api.mission_replies import Mission, ProposalReply, QuestionReply
from ...api.verb import BoundVerb
from ...base.errors import OUTCOME_UNKNOWN, RemitError
from ...base.json import Json, parse_json
from ...client.over_nats import NatsClient
from ...events.ids import ROOT
from ...events.values import FINAL_STATES
from ..invocation import F, Invocation
from ..options import Amount, client_command, owner_option
from ..runtime.session import with_client
from ..terminal import output, prompts, waiting
from ..terminal.sanitize import as_json
from .follower import is_interactive

_PROPOSAL = re.compile(r"(t[\d-]+\.)?p\d+")


def _proposal_options(command: F) -> F:
    for option in (
        owner_option,
        click.option("--feedback", metavar="TEXT", help="What to tell the agent."),
        click.option("--all", "every", is_flag=True, help="All that this mission has pending for you."),
        click.argument("named", metavar="[PROPOSAL]...", nargs=-1),
        click.argument("id"),
    ):
        command = option(command)
    return command


def _fund_options(command: F) -> F:
    for option in (
        owner_option,
        click.option("--key", metavar="TEXT", help="Given again with the same key, the command has no further effect."),
        click.option("--steps", type=click.IntRange(min=1), metavar="N", help="Add this many steps."),
        click.option("--cost", type=Amount(10**9), metavar="AMOUNT", help="Add this much money."),
        click.option("--tokens", type=click.IntRange(min=1), metavar="N", help="Add this many tokens."),
        click.argument("id"),
    ):
        command = option(command)
    return command


@click.command()
@_proposal_options
@click.option("--arguments", metavar="JSON", help="Make the call with these arguments instead.")
@client_command
def approve(invocation: Invocation, arguments: str | None, **given: Any) -> None:
    """Let proposed calls go ahead.

    PROPOSAL may be left out for a mission's first proposal.
    """
    _decide(invocation, "approve", arguments=_edited_arguments(arguments), **given)


@click.command()
@_proposal_options
@client_command
def reject(invocation: Invocation, **given: Any) -> None:
    """Refuse proposed calls.

    PROPOSAL may be left out for a mission's first proposal.
    """
    _decide(invocation, "reject", **given)


@click.command()
@click.argument("id")
@click.argument("text", nargs=-1, required=True)
@click.option("--question", metavar="ID", help="Which question, as it was shown.")
@owner_option
@client_command
def answer(invocation: Invocation, id: str, text: tuple[str, ...], question: str | None, owner: str | None) -> None:
    """Answer an agent's question.

    --question may be left out for a mission's first question.

    For a call whose outcome is unknown, TEXT is "done", "not done" or "run again". For what a guardrail holds, it is
    "allow" or "block". For a parked task, it is "resume" or "give up".
    """
    _answer(invocation, id, owner, question, " ".join(text))


@click.command("top-up")
@_fund_options
@client_command
def top_up(invocation: Invocation, **fields: Any) -> None:
    """Add to the budget of a mission that waits for more."""
    if not any(fields[key] for key in ("tokens", "cost", "steps")):
        raise click.UsageError("give --tokens, --cost or --steps")
    _fund(invocation, lambda client: client.top_up, "Topped up.", **fields)


@click.command()
@_fund_options
@client_command
def retry(invocation: Invocation, **fields: Any) -> None:
    """Let a failed mission go on from its last good step."""
    _fund(invocation, lambda client: client.retry, "Retrying.", **fields)


@click.command()
@click.argument("id")
@click.option("--task", metavar="ID", help="Cancel only this task and those below it.")
@client_command
def cancel(invocation: Invocation, id: str, task: str | None) -> None:
    """Cancel a mission, or one of its tasks."""
    name = (task or "").strip().lower() or ROOT

    def state_in(mission: Mission) -> str:
        return next((each["state"] for each in mission["tasks"] if each["id"] == name), mission["state"])

    async def work(client: NatsClient) -> None:
        before = state_in(await client.get(id=id))
        mission = await client.cancel(id=id, task=name)
        what = "The mission" if name == ROOT else f"Task {name}"
        too_late = before in FINAL_STATES or state_in(mission) in FINAL_STATES - {"canceled"}
        notes = [f"{what} had already ended as {state_in(mission)}, so nothing was canceled."] if too_late else []
        await _report(invocation, client, mission, *notes)

    with_client(invocation, work)


def _edited_arguments(arguments: str | None) -> Json | None:
    if arguments is None:
        return None
    try:
        value = parse_json(arguments.removeprefix("\ufeff"), "--arguments")
    except RemitError as error:
        raise click.UsageError(error.message) from None
    if not isinstance(value, dict):
        raise click.UsageError("--arguments must be a JSON object")
    return value


def _decide(
    invocation: Invocation, verb: str, id: str, owner: str | None, named: Sequence[str], every: bool, **fields: Any
) -> None:
    names = list(dict.fromkeys(" ".join(named).lower().replace(",", " ").split()))
    if every and names:
        raise click.UsageError("give either proposals or --all")
    if fields.get("arguments") is not None and (every or len(names) > 1):
        raise click.UsageError("--arguments go with one proposal")

    async def work(client: NatsClient) -> None:
        nonlocal names  # A second attempt must not pick a proposal that has come up since.
        try:
            mission = await client.get(id=id, owner=owner)
        except RemitError as error:
            if error.code not in ("not_found", "bad_request"):
                raise
            raise RemitError(error.code, await _with_hint(invocation, client, verb, id, error.message)) from None
        if not names:
            meant = _unnamed(mission, every=every, any_will_do=verb == "reject" and mission["user"] == client.user)
            if not every:
                await _require_seen(invocation, mission, meant[0], verb.capitalize(), [verb, id, meant[0]["id"]])
            names = [each["id"] for each in meant]
        asked = mission["proposals"]
        which: Json = {"proposal": names[0]} if len(names) == 1 else {"proposals": names}
        mission = await (client.approve if verb == "approve" else client.reject)(id=id, owner=owner, **which, **fields)
        done = [waiting.outcome(each, client.user) for each in mission["proposals"] if each["id"] in names]
        done += [
            f"{each['id']} was overtaken by an edit of {', '.join(changed)}, so it writes nothing. The agent is told."
            for each in asked
            if verb == "approve" and each["id"] in names and (changed := each.get("change", {}).get("overtaken"))
        ]
        await _report(invocation, client, mission, *done)

    with_client(invocation, work)


def _answer(invocation: Invocation, id: str, owner: str | None, question: str | None, text: str) -> None:
    async def work(client: NatsClient) -> None:
        nonlocal question  # A second attempt must not pick a question that has come up since.
        if not question:
            meant = _only_question(mission := await client.get(id=id, owner=owner))
            await _require_seen(invocation, mission, meant, "Answer", ["answer", id, text, "--question", meant["id"]])
            question = meant["id"]
        mission = await client.answer(id=id, owner=owner, question=question, text=text)
        given = (await client.decision(id=id, owner=owner, item=question)).get("answer")
        if given is None:
            done = f"Sent the answer to {question}. It is not recorded yet."
        elif given["by"]["id"] == client.user:
            done = f"Answered {question}."
        else:
            done = f"{given['by']['id']} had already given {question} the same answer, so yours changed nothing."
        await _report(invocation, client, mission, done)

    with_client(invocation, work)


def _fund(
    invocation: Invocation,
    verb_of: Callable[[NatsClient], BoundVerb[..., Mission]],
    done: str,
    key: str | None,
    **fields: Any,
) -> None:
    key, was_sent = key or secrets.token_hex(8), False

    async def work(client: NatsClient) -> None:
        nonlocal was_sent
        was_sent = True
        await _report(invocation, client, await verb_of(client)(key=key, **fields), done)

    try:
        with_client(invocation, work)
    except RemitError as error:
        if not (was_sent and error.code in OUTCOME_UNKNOWN):
            raise
        raise RemitError(error.code, f"{error.message}. To repeat it safely, add --key {shlex.quote(key)}") from None


def _unnamed(mission: Mission, *, every: bool, any_will_do: bool) -> list[ProposalReply]:
    """Pick the proposals that a command means when it names none.

    An owner may reject even what only others may approve.
    """
    pending = waiting.pending_proposals(mission)
    if not pending:
        raise RemitError("not_pending", f"mission {mission['id']} is {mission['state']}, with no pending proposal")
    # Where none is theirs, the refusal names whose it is.
    pending = [each for each in pending if each["yours"] or any_will_do] or pending
    if len(pending) > 1 and not every:
        listed = ", ".join(f"{each['id']} ({each['tool']})" for each in pending)
        raise RemitError("ambiguous", f"several proposals are pending, so name them or give --all: {listed}")
    return pending


def _only_question(mission: Mission) -> QuestionReply:
    answerable = [question for question in mission["questions"] if question["yours"] and question["kind"] != "budget"]
    # For any other, the refusal says why it takes no answer from this person.
    match answerable or mission["questions"][:1]:
        case [only]:
            return only
        case []:
            raise RemitError("conflict", f"mission {mission['id']} has no open question")
        case several:
            listed = ", ".join(each["id"] for each in several)
            raise RemitError("ambiguous", f"several questions are open, so name one with --question: {listed}")


async def _require_seen(
    invocation: Invocation, mission: Mission, item: waiting.OpenItem, deed: str, naming: list[str]
) -> None:
    """Have the user confirm an item that came up after an earlier one was decided, or else refuse.

    A command that names nothing may be a repeat, or come too late, and must not decide what has come up since.
    """
    if not item["later"] or waiting.kind_of(item) == "budget":
        return
    if not invocation.json:
        output.console(stderr=True).print(waiting.panel(item))
        if is_interactive() and await prompts.confirm(f"{deed} this one?"):
            return
    named = waiting.command(invocation, mission["user"], *naming)
    why = f"{item['id']} came up after an earlier one was decided, and still waits"
    raise RemitError("ambiguous", f"{why}; if you mean it, name it: `{named}`")


async def _with_hint(invocation: Invocation, client: NatsClient, verb: str, id: str, message: str) -> str:
    """Add a suggestion to the message, if a proposal's id was given for the mission's or --owner is missing."""
    id = id.strip()
    if is_proposal := _PROPOSAL.fullmatch(id.lower()):
        message = f"{id!r} looks like a proposal, and the mission's id comes first"
    for item in (await client.inbox())["items"]:
        if item["type"] == "proposal" and (item["mission"] == id or f".{item['id']}".endswith(f".{id.lower()}")):
            meant = waiting.command(invocation, item["owner"], verb, item["mission"], item["id"])
            return f"{message}; did you mean `{meant}`, which calls {item['tool']}?"
    return f"{message}; `{invocation.command('inbox')}` lists what waits" if is_proposal else message


async def _report(invocation: Invocation, client: NatsClient, mission: Mission, *done: str) -> None:
    if invocation.json:
        print(as_json(mission))
    else:
        for line in done:
            output.say(output.line(line))
        output.say(output.line(f"Mission {mission['id']} is"), " ", output.state_word(mission["state"]), ".")
    if client.broker != "own" or mission["state"] in FINAL_STATES:
        return
    if worker := await _granted_to(client, mission["id"]):
        sync = output.line(invocation.command("sync"), "bold")
        output.say(output.line(f"It runs on {worker}. Send this there with:"), "\n  ", sync, stderr=True)
    else:
        is_own = mission["user"] == client.user
        restart = invocation.command("follow", mission["id"]) if is_own else Invocation(invocation.config).command("up")
        output.say("No worker is running. Carry on with:\n  ", output.line(restart, "bold"), stderr=True)


async def _granted_to(client: NatsClient, mission: str) -> str | None:
    """The worker that runs this mission under a grant, if one does."""
    for grant in (await client.grant_list())["grants"]:
        is_covered = grant["mission"] == mission or (grant["schedule"] and mission.startswith(f"{grant['schedule']}-"))
        if is_covered and grant["state"] == "live":
            return grant["worker"]
    return None
