"""`remit why`: what led to a mission's result, or to a record's values."""

from collections.abc import Sequence

import click

from ...api.records import PastValueReply
from ...api.reports import ProvenanceDecision, ProvenanceGuardrail, ProvenanceReply
from ...base.json import Json
from ...events.edits import DELETED
from .. import clocks
from ..invocation import Invocation
from ..options import client_command, owner_option
from ..runtime.session import ask, with_client
from ..terminal import output
from ..terminal.sanitize import as_json
from .step_costs import print_step_costs

_NO_JOURNAL = {
    "erased": "the mission was erased, and its rationale with it",
    "removed": "the mission was removed, and its rationale and approval with it",
    "damaged": "the mission's journal cannot be read",
    "absent": "the mission's journal is not on this broker",
}


@click.command()
@click.argument("id")
@click.option("--task", metavar="ID", help="This task's result.  [default: t1, the mission's]")
@click.option("--cost", is_flag=True, help="Show each step's tokens, cached share, cost and largest results.")
@owner_option
@client_command
def why(invocation: Invocation, cost: bool, **target: str | None) -> None:
    """Show what led to a mission's result, or to a record MODULE/ID."""
    if "/" not in (id := target["id"] or ""):
        _explain_mission(invocation, {**target, "cost": cost})
    elif target["task"] or cost:
        raise click.UsageError(f"--{'cost' if cost else 'task'} goes with a mission, not with a record")
    else:
        _explain_record(invocation, id, target["owner"])


def _explain_mission(invocation: Invocation, target: Json) -> None:
    found = with_client(invocation, lambda client: client.provenance(**target))
    if invocation.json:
        print(as_json(found))
    elif "steps" in found:
        print_step_costs(found["steps"])
    else:
        _print_provenance(found)


def _print_provenance(found: ProvenanceReply) -> None:
    output.facts(
        {
            "result of": f"{found['agent']}, task {found['task']} of mission {found['mission']}",
            "state": output.state_word(found["state"]),
            "for": found["user"],
        }
    )
    for each in found["double_writes"]:
        output.say(output.line(each["message"], "bold red"))
    _part(["AGENT", "VERSION", "TASKS"], [[a["agent"], a["version"], " ".join(a["tasks"])] for a in found["agents"]])
    _part(
        ["MODEL", "AGENT", "CALLS", "FAILED", "TOKENS", "COST"],
        [
            [m["model"], m["agent"], m["calls"], m["failed"], f"{m['tokens']:,}", output.money(m["cost"])]
            for m in found["models"]
        ],
    )
    _part(
        ["TOOL", "AGENT", "OUTCOMES"],
        [[t["tool"], t["agent"], ", ".join(f"{n} {how}" for how, n in t["outcomes"].items())] for t in found["tools"]],
    )
    _part(["GUARDRAIL", "PHASE", "VERDICTS"], [[g["guardrail"], g["phase"], _verdicts(g)] for g in found["guardrails"]])
    _part(
        [clocks.heading("TIME"), "BY", "DECISION", "ON", "DETAIL"],
        [
            [clocks.cell(d["time"]), output.actor(d["by"]), d["decision"], d["item"] or d["task"], _detail(d)]
            for d in found["decisions"]
        ],
    )


def _verdicts(guardrail: ProvenanceGuardrail) -> str:
    others = [f"{each['verdict']} in {each['task']}: {each['reason']}" for each in guardrail["verdicts"]]
    return "; ".join([f"{guardrail['passed']} passed", *others])


def _detail(decision: ProvenanceDecision) -> str:
    parts = [decision.get(key) for key in ("tool", "arguments", "amount", "feedback", "text")]
    return " · ".join(part if isinstance(part, str) else as_json(part) for part in parts if part)


def _part(headings: Sequence[str], rows: list[list[object]]) -> None:
    if rows:
        print()
        output.table(headings, [[*map(str, row)] for row in rows])


def _explain_record(invocation: Invocation, record: str, owner: str | None) -> None:
    if not (found := ask(invocation, lambda client: client.record_history(record=record, owner=owner))):
        return
    output.say(output.line(found["record"] + " (deleted)" * found["deleted"], "bold"))
    for name, (current, *earlier) in found["fields"].items():
        output.say(
            output.line("deleted" if name == DELETED else name, "bold"), " = ", output.line(as_json(current["value"]))
        )
        _print_cause(current, "  ")
        for lost in earlier:
            output.say(("  was ", "dim"), output.line(as_json(lost["value"])))
            _print_cause(lost, "    ")


def _print_cause(cause: PastValueReply, indent: str) -> None:
    act = "restored in an undo" if cause["undoes"] else "set"
    when = clocks.phrase(cause["time"])
    device = cause["device"] + (f" ({cause['device_name']})" if cause["device_name"] else "")
    lines = [f"{act} by {output.actor(cause['by'])} for {cause['for']}, {when}, on device {device}"]
    if cause["mission"]:
        lines.append(", ".join(f"{key} {cause[key]}" for key in ("mission", "task", "step") if cause[key] is not None))
    if cause["rationale"]:
        lines.append(f"its reason: {cause['rationale']}")
    if approval := cause["approval"]:
        notes = " with edits" * approval["edited"] + (f": {approval['feedback']}" if approval["feedback"] else "")
        lines.append(f"approved by {output.actor(approval['by'])}{notes}")
    elif cause["journal"] == "read":
        lines.append("it needed no approval")
    if missing := _NO_JOURNAL.get(cause["journal"] or ""):
        lines.append(missing)
    for text in lines:
        output.say(indent, output.line(text, "dim"))
