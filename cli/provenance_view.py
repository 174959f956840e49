"""What led to a result, for people to read."""

from collections.abc import Sequence

from ..base.json import Json
from . import clocks, output
from .sanitize import as_json


def print_provenance(found: Json) -> None:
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


def _verdicts(guardrail: Json) -> str:
    others = [f"{each['verdict']} in {each['task']}: {each['reason']}" for each in guardrail["verdicts"]]
    return "; ".join([f"{guardrail['passed']} passed", *others])


def _detail(decision: Json) -> str:
    parts = [decision.get(key) for key in ("tool", "arguments", "amount", "feedback", "text")]
    return " · ".join(part if isinstance(part, str) else as_json(part) for part in parts if part)


def _part(headings: Sequence[str], rows: list[list[object]]) -> None:
    if rows:
        print()
        output.table(headings, [[*map(str, row)] for row in rows])
