"""What led to a task's result, summed up from its mission's events as the API shows them."""

import math
from collections import Counter
from collections.abc import Iterable

from ...base.json import Json
from ...events.ids import parent_of

_KEPT_CONTENT = {
    "guardrail_ruled": ("reason",),
    "proposal_decided": ("feedback", "arguments"),
    "question_answered": ("text",),
    "outcome_settled": ("text",),
}


def slimmed(event: Json) -> Json:
    """Drop an event's prompts and results, so that all events of a long mission fit in memory."""
    content = event["content"] or {}
    return event | {"content": {key: content.get(key) for key in _KEPT_CONTENT.get(event["type"], ())}}


def provenance(events: list[Json], task: str) -> Json:
    """Sum up who and what led to a task's result. `events` are all of the mission's, in stored order."""
    causes = _causes(events, task)

    def of(*types: str) -> list[Json]:
        return [event for event in causes if event["type"] in types]

    return {
        "requested_by": next((event["actor"] for event in of("task_started")), None),
        "agents": _agents(of("task_claimed")),
        "models": _models(of("model_replied", "model_failed")),
        "tools": _tools(of("call_proposed", "call_started", "task_delegated", "call_finished", "result_arrived_late")),
        "guardrails": _guardrails(of("guardrail_ruled")),
        "decisions": [decision for event in causes if (decision := _decision(event))],
        "double_writes": [double_write(event) for event in of("result_arrived_late") if event["despite"]],
    }


def double_write(event: Json) -> Json:
    return {key: event[key] for key in ("time", "task", "call", "tool", "despite", "message")}


def _causes(events: list[Json], task: str) -> list[Json]:
    """Select the events that led to a task's result.

    They are those of the task, of each task above it up to the commit that delegated, and of all whose results had
    reached those.
    """
    delegated = {event["child"]: event["position"] for event in events if event["type"] == "task_delegated"}
    last: dict[str, float] = {task: math.inf}
    child = task
    while parent := parent_of(child):
        last[parent], child = delegated.get(child, 0), parent
    # A parent hears of a child's end after that child has heard of its own children's.
    for event in reversed(events):
        if event["type"] == "delegation_ended" and event["position"] <= last.get(event["task"], 0):
            last[event["child"]] = math.inf
    return [
        event
        for event in events
        if event["position"] <= last.get(event["task"], 0) or event["task"].startswith(f"{task}-")
    ]


def _agents(claims: Iterable[Json]) -> list[Json]:
    tasks: dict[tuple[str, str], dict[str, None]] = {}
    for claim in claims:
        tasks.setdefault((claim["agent"], claim["version"]), {})[claim["task"]] = None
    return [{"agent": agent, "version": version, "tasks": list(ids)} for (agent, version), ids in tasks.items()]


def _models(calls: Iterable[Json]) -> list[Json]:
    rows: dict[tuple[str, str], Json] = {}
    for call in calls:
        blank = {"agent": call["agent"], "model": call["model"], "calls": 0, "failed": 0, "tokens": 0, "cost": 0}
        row, usage = rows.setdefault((call["agent"], call["model"]), blank), call.get("usage")
        row["calls"] += 1
        row["failed"] += usage is None
        row["tokens"] += usage["input_tokens"] + usage["output_tokens"] if usage else call["charged"]
        row["cost"] = round(row["cost"] + call["cost"], 6)
    return list(rows.values())


def _tools(events: Iterable[Json]) -> list[Json]:
    latest = {(event["task"], event["call"]): event for event in events}
    rows: dict[tuple[str, str], Counter[str]] = {}
    for event in latest.values():
        rows.setdefault((event["agent"], event["tool"]), Counter())[event.get("outcome", "unfinished")] += 1
    return [{"agent": agent, "tool": tool, "outcomes": dict(counts)} for (agent, tool), counts in rows.items()]


def _guardrails(rulings: Iterable[Json]) -> list[Json]:
    rows: dict[tuple[str, str], Json] = {}
    for ruling in rulings:
        blank = {"guardrail": ruling["guardrail"], "phase": ruling["phase"], "passed": 0, "verdicts": []}
        row = rows.setdefault((ruling["guardrail"], ruling["phase"]), blank)
        if ruling["verdict"] == "pass":
            row["passed"] += 1
        else:
            row["verdicts"].append({key: ruling[key] for key in ("task", "step", "verdict")} | ruling["content"])
    return list(rows.values())


def _decision(event: Json) -> Json | None:
    match event:
        case {"type": "proposal_decided"}:
            what = {"decision": event["state"], "item": event["proposal"]}
        case {"type": "question_answered"}:
            what = {"decision": "answered", "item": event["question"]}
        case {"type": "outcome_settled"}:
            what = {"decision": event["verdict"], "item": event["question"]}
        case {"type": "budget_raised"}:
            what = {"decision": "topped_up", "item": event["question"] or None, "amount": event["by"]}
        case {"type": "task_retried"}:
            what = {"decision": "retried", "item": None}
        case {"type": "task_ended", "state": "canceled", "actor": {"kind": "user"}}:
            what = {"decision": "canceled", "item": None}
        case _:
            return None
    about = {"time": event["time"], "task": event["task"], "by": event["actor"], "tool": event.get("tool")}
    return about | what | event["content"]
