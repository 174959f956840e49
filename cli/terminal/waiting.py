"""The proposals and questions that a mission waits on: finding and showing them, and suggesting commands."""

from typing import cast

from rich.console import Group
from rich.panel import Panel
from rich.text import Text

from ...api.mission_replies import Mission, ProposalReply, QuestionReply, RecordChangeReply
from ...events.values import FINAL_STATES
from .. import clocks
from ..invocation import Invocation
from . import output
from .sanitize import as_json, inert

OpenItem = ProposalReply | QuestionReply

CHOICES = {
    "outcome_unknown": ("done", "not done", "run again"),
    "guardrail": ("allow", "block"),
    "parked": ("resume", "give up"),
}
"""For the kinds of question that take no free text."""

_TITLES = {
    "proposal": "Approval needed",
    "outcome_unknown": "Outcome unknown",
    "guardrail": "Held by a guardrail",
    "budget": "Out of budget",
    "parked": "Parked",
}


def pending_proposals(mission: Mission) -> list[ProposalReply]:
    return [proposal for proposal in mission["proposals"] if proposal["state"] == "pending"]


def open_items(mission: Mission) -> list[OpenItem]:
    return [] if mission["state"] in FINAL_STATES else [*pending_proposals(mission), *mission["questions"]]


def kind_of(item: OpenItem) -> str:
    return "proposal" if "tool" in item else item["kind"]


def deciders(item: OpenItem, owner: str) -> str:
    if (approvers := item["approvers"]) is None:
        return f"someone who funds {owner}"
    others = ["any other user" if name == "*" else name for name in approvers["who"]]
    return " or ".join([owner, *others] if approvers["owner"] else others)


def outcome(proposal: ProposalReply, user: str) -> str:
    """Say what became of a proposal that this user has just approved or rejected."""
    id, state, call = proposal["id"], proposal["state"], f"{proposal['tool']} {as_json(proposal['arguments'])}"
    if (decision := proposal.get("decision")) is None:
        return f"Sent the decision on {id}. It is not recorded yet: {call}"
    if (by := decision["by"]["id"]) != user:
        return f"{by} had already {state} {id}, so your decision changed nothing: {call}"
    return f"{state.capitalize()} {id}: {call}"


def panel(item: OpenItem) -> Panel:
    """Build the box that shows everything the person decides on, wrapped and never cut."""
    who, kind = output.line(" → ".join(item["chain"] or [item["agent"]]), "bold"), kind_of(item)
    if "kind" not in item:
        parts = [Text.assemble(who, " wants to call ", output.line(item["tool"], "bold"))]
        if rationale := item["rationale"]:
            parts.append(Text.assemble("Its reason: ", output.line(rationale), style="dim"))
        if change := item.get("change"):
            parts += _before_and_after(change)
        else:
            parts.append(Text(as_json(item["arguments"], indent=2), "cyan", overflow="fold"))
        if reason := item["reason"]:
            parts.append(Text.assemble("Needs approval: ", output.line(reason), style="yellow"))
        if expires := item["expires"]:
            parts.append(Text(f"Expires {clocks.phrase(expires)}", "dim"))
    else:
        question = cast(QuestionReply, item)
        does = " is held:" if kind in ("guardrail", "budget", "parked") else " asks:"
        parts = [Text.assemble(who, does), Text(inert(question["text"]), overflow="fold")]
        if held := question.get("held"):
            parts += [Text("The held text:", "dim"), Text(inert(held), "cyan", overflow="fold")]
    parts.append(Text(f"Asked {clocks.phrase(item['asked'])}", "dim"))
    heading = Text.assemble((_TITLES.get(kind, "Question"), "bold"), " ", output.line(item["id"]))
    return Panel(Group(*parts), title=heading, title_align="left", border_style="yellow", expand=False)


def _before_and_after(change: RecordChangeReply) -> list[Text]:
    title = f" ({name})" if (name := change.get("title")) else ""
    lines = [output.line(f"{change['action'].capitalize()} {change['record']}{title}", "cyan")]
    for name, field in change["fields"].items():
        before = as_json(field["before"]) if "before" in field else "?"
        earlier = [] if change["action"] == "create" else [(before, "red"), " → "]
        after = (as_json(field["after"]), "green")
        lines.append(Text.assemble("  ", output.line(name), ": ", *earlier, after, overflow="fold"))
    return [*lines, output.line(change["note"], "yellow")] if "note" in change else lines


def command(invocation: Invocation, owner: str, *words: str) -> str:
    """Return a command line to suggest, with --owner if the mission is someone else's."""
    return invocation.command(*words, *([] if owner == invocation.acting_user else ["--owner", owner]))


def commands(invocation: Invocation, owner: str, mission: str, item: OpenItem) -> list[str]:
    """Return the command lines with which this person can decide the item."""
    id, kind = item["id"], kind_of(item)
    reject = ["reject", mission, id, "--feedback", "..."]
    if "sealed" in item:
        ways = []
    elif not item["yours"]:
        ways = [reject] if kind == "proposal" and owner == invocation.acting_user else []
    elif "kind" not in item:
        ways = [["approve", mission, id], reject]
    elif kind == "budget":
        ways = [["top-up", mission, option, "N"] for option in ("--tokens", "--cost", "--steps")]
    else:
        choices = CHOICES.get(kind) or cast(QuestionReply, item)["choices"] or ["..."]
        ways = [["answer", mission, text, "--question", id] for text in choices]
    return [command(invocation, owner, *words) for words in ways]


def outage_notes(mission: Mission) -> list[str]:
    """Say which tasks wait for a model, why, and until when."""
    return [
        f"task {each['task']} waits for its model, and tries again at {clocks.phrase(each['next_try'])}: "
        f"{each['message']}"
        for each in mission.get("outages", ())
    ]
