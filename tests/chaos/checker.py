"""Judges a run by three files: the raw journal, the ledger and the model's request log. It imports nothing of Remit."""

import json
from collections import Counter, defaultdict
from datetime import datetime

from chaos.chains import read_chains

_HOLDERS_ONLY = ("model_requested", "model_replied", "call_started", "task_delegated", "task_released")
_AFTER_THE_END = ("delegation_ended", "result_arrived_late")
_NEED_APPROVAL = ("pay", "own_pay")
_NEVER_FAIL = ("post", "pay", "own_post", "own_pay", "peek", "consult")


class Mission:
    def __init__(self, events, ledger, requests):
        self.events, self.ledger, self.requests = events, ledger, requests

    def of(self, type):
        return [event for event in self.events if event["type"] == type]

    def noted(self, what):
        return [entry for entry in self.ledger if entry["what"] == what]


def load(folder):
    """The journal, the ledger and the request log."""
    names = ("journal", "ledger", "model.log")
    return [[json.loads(line) for line in (folder / name).read_text().splitlines()] for name in names]


def check(journal, ledger, requests, root):
    """Findings, each as "<rule>: <mission> <what>", and how often each type of event occurred."""
    findings, events = read_chains(journal, root)
    noted, asked = _by_mission(ledger), _by_mission(requests)
    for id in sorted({*events, *noted, *asked}):
        mission = Mission(events[id], noted[id], asked[id])
        for rule in (ended_once, one_holder, writes, approvals, model_calls, limits):
            findings += [f"{rule.__name__}: {id} {finding}" for finding in rule(mission)]
    for schedule in {entry["mission"]: entry for entry in ledger if entry["what"] == "scheduled"}.values():
        id = schedule["mission"]
        findings += [f"slots: {id} {finding}" for finding in slots(schedule, noted[id], events)]
    return findings, Counter(event["type"] for each in events.values() for event in each)


def slots(schedule, noted, events):
    """Runs are counted in the journal, where a mission's id ends in its slot. Skips are as the history showed them."""
    step, skipped = schedule["seconds"], Counter()
    runs = Counter(
        int(datetime.fromisoformat(id.rpartition("-")[2]).timestamp())
        for id, each in events.items()
        if id.startswith(f"{schedule['mission']}-")
        for event in each
        if (event["type"], event["task"]) == ("task_started", "t1")
    )
    for entry in (entry for entry in noted if entry["what"] == "skipped"):
        skipped[entry["at"]] = max(skipped[entry["at"]], entry["count"])  # A row of skips grows.
    skips = Counter(at + n * step for at, count in skipped.items() for n in range(count))
    due = range(schedule["first"], max([schedule["until"], *runs, *skips]) + 1, step)
    for slot in sorted({*due, *runs, *skips}):
        if runs[slot] + skips[slot] != (slot in due):
            yield f"has {runs[slot]} runs and {skips[slot]} skips for the slot at {slot}"


def ended_once(mission):
    started, ended = (Counter(e["task"] for e in mission.of(type)) for type in ("task_started", "task_ended"))
    delegated, returned = (Counter(e["child"] for e in mission.of(t)) for t in ("task_delegated", "delegation_ended"))
    for task in sorted({*started, *delegated, *(["t1"] if mission.noted("accepted") else [])}):
        if (started[task], ended[task]) != (1, 1):
            yield f"{task} started {started[task]} times and ended {ended[task]} times"
        if task != "t1" and (delegated[task], returned[task]) != (1, 1):
            yield f"{task} was delegated {delegated[task]} times and reported back {returned[task]} times"
    over = set()
    for event in mission.events:
        if event["task"] in over and event["type"] not in _AFTER_THE_END:
            yield f"{event['task']} has {event['type']} after its end"
        if event["type"] == "task_ended":
            over.add(event["task"])
    for call, count in Counter(map(_call, mission.of("call_finished"))).items():
        if count > 1:
            yield f"call {call} has {count} results"
    for event in mission.of("call_finished"):
        if event["outcome"] in ("error", "invalid", "denied") and event["tool"] in _NEVER_FAIL:
            yield f"call {_call(event)} ended as {event['outcome']}, which its tool never does"
    yield from _ended_as_expected(mission)


def _ended_as_expected(mission):
    ends = mission.of("task_ended")
    troubled = any(request["trouble"] for request in mission.requests)
    model_gave_up = troubled and any(end.get("error", "").startswith("model_") for end in ends)
    for end in (end for end in ends if end["task"] == "t1"):
        how = end.get("error") or end["state"]
        if not model_gave_up and any(how not in entry["ends"] for entry in mission.noted("accepted")):
            yield f"ended as {how}, which its kind does not"
        if any(entry["state"] != end["state"] for entry in mission.noted("saw_end")):
            yield f"ended as {end['state']}, and the person was shown otherwise"


def one_holder(mission):
    holders = {}
    for event in mission.events:
        task = event["task"]
        if event["type"] == "task_claimed":
            holders[task] = event["writer"]
        elif event["type"] in _HOLDERS_ONLY and holders.get(task) != event["writer"]:
            yield f"{task} has {event['type']} from a worker that did not hold it"
        if event["type"] == "task_released":
            holders.pop(task, None)


def writes(mission):
    began, wrote = (Counter(map(_call, mission.noted(what))) for what in ("began", "wrote"))
    intents = Counter(_call(e) for e in mission.of("call_started") if e["effect"] == "write")
    doubted = {e["question"]: _call(e) for e in mission.of("outcome_unknown")}
    verdicts = Counter((doubted.get(e["question"]), e["verdict"]) for e in mission.of("outcome_settled"))
    reported = {
        _call(e) for e in mission.of("call_finished") + mission.of("result_arrived_late") if e["outcome"] == "ok"
    }
    for call in sorted({*began, *intents}):
        if wrote[call] > 1:
            yield f"{call} ran twice"
        if began[call] > intents[call]:
            yield f"{call} began {began[call]} times with {intents[call]} records of intent"
        if intents[call] > 1 + verdicts[call, "run_again"]:
            yield f"{call} was started again without a person's word"
        if not wrote[call] and (call in reported or verdicts[call, "done"]):
            yield f"{call} is on record as done, and is not in the ledger"
        if wrote[call] and verdicts[call, "not_done"]:
            yield f"{call} ran although it was settled as not done"


def approvals(mission):
    proposed, approved = {}, set()
    for event in mission.events:
        if event["type"] == "call_proposed":
            proposed[event["proposal"]] = _call(event)
        elif event["type"] == "proposal_decided" and event["state"] == "approved":
            approved.add(proposed.get(event["proposal"]))
        elif event["type"] == "call_started" and event["tool"] in _NEED_APPROVAL and _call(event) not in approved:
            yield f"{_call(event)} was started with no approval on record"
    given = set()
    for entry in mission.ledger:
        if entry["what"] == "approve":
            given.add(_call(entry))
        elif entry["what"] == "began" and entry["tool"] in _NEED_APPROVAL and _call(entry) not in given:
            yield f"{_call(entry)} ran before the person approved it"


def model_calls(mission):
    paths, requested, replied = {"t1": ""}, Counter(), set()
    served = {(r["path"].rstrip("/"), r["step"], r["input_tokens"]) for r in mission.requests}
    for event in mission.events:
        step = (paths.get(event["task"]), event.get("step"))
        if event["type"] == "task_delegated":
            paths[event["child"]] = f"{step[0]}/{event['call']}"
        elif event["type"] in ("model_requested", "model_replied") and step in replied:
            yield f"{event['task']} step {step[1]} was repeated after its reply was recorded"
        elif event["type"] == "model_requested":
            requested[step] += 1
        elif event["type"] == "model_replied":
            replied.add(step)
            if (*step, event["usage"]["input_tokens"]) not in served:
                yield f"{event['task']} step {step[1]} has a reply that the model never gave"
    # An attempt that met a fault may be retried under the same record.
    for step, count in Counter(
        (r["path"].rstrip("/"), r["step"]) for r in mission.requests if not r["trouble"]
    ).items():
        if count > requested[step]:
            yield f"step {step} was answered {count} times, with {requested[step]} requests on record"


def limits(mission):
    if not (starts := mission.of("task_started")):
        return
    allowed = starts[0]["limits"] | next((entry["limits"] for entry in mission.noted("accepted")), {})
    spent, reserved, peak = 0, {}, 0
    for event in mission.events:
        if event["type"] == "model_requested":
            reserved[event["task"]] = event["reserved"]
        elif event["type"] in ("model_replied", "model_failed"):
            reserved.pop(event["task"], None)
            usage = event.get("usage", {})
            spent += event.get("charged", 0) + usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
        peak = max(peak, spent + sum(reserved.values()))
    used = {
        "tokens": peak,
        "tasks": len(starts),
        "hops": max(start["task"].count("-") for start in starts),
        "steps": max((request["step"] for request in mission.requests), default=0),
    }
    for name, amount in used.items():
        if amount > allowed[name]:
            yield f"used {amount} {name} of {allowed[name]}"


def _call(entry):
    return f"{entry['task']} {entry['call']}"


def _by_mission(entries):
    grouped = defaultdict(list)
    for entry in entries:
        grouped[entry["mission"]].append(entry)
    return grouped
