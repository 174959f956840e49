"""The outcome of an evaluation, as `--json` prints it: each case before and after, worst first."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from ...base.json import Json
from ...events.values import MILLIONTHS
from .answers import Unrecorded
from .cases import Case
from .checks import Score
from .history import Spent
from .trial import Trial

FORMAT = 1
VERDICTS = ("worse", "failed", "error", "skipped", "better", "same", "passed")
"""In the order in which cases are listed."""
_MEASURES = ("tokens", "cost", "steps")


class Scored(NamedTuple):
    """A run with its scores, by the name of each check or criterion."""

    trial: Trial
    scores: Mapping[str, Score]


def compared(
    case: Case, before: Scored | None, after: Scored, unrecorded: list[Unrecorded], tolerance: float, *, strict: bool
) -> Json:
    """A case is worse if any one score fell, since a mean would let a gain elsewhere hide that."""
    sides = filter(None, (before, after))
    broken = [f"{name}: {score.reason}" for each in sides for name, score in each.scores.items() if score.value is None]
    fell, rose = list[str](), False
    for name, now in after.scores.items():
        was = before.scores[name].value if before else 1
        if was is not None and now.value is not None:
            rose |= round(now.value - was, 9) > tolerance
            if round(was - now.value, 9) > tolerance:
                fell.append(f"{name}: {now.reason}" if now.reason else name)
    if strict and unrecorded:
        fell.append("it made a call that is not in the record")
    if fell:
        verdict = "worse" if before else "failed"
    else:
        verdict = "error" if broken else "passed" if not before else "better" if rose else "same"
    outcome = {"verdict": verdict, "reasons": [*fell, *dict.fromkeys(broken)], "unrecorded": unrecorded}
    return _about(case) | outcome | {"before": before and _side(before), "after": _side(after)}


def not_compared(case: Case, verdict: str, reason: str) -> Json:
    return _about(case) | {"verdict": verdict, "reasons": [reason], "unrecorded": [], "before": None, "after": None}


def report_of(cases: Sequence[Json], spent: Spent) -> Json:
    counts = {verdict: sum(case["verdict"] == verdict for case in cases) for verdict in VERDICTS}
    ran = [case for case in cases if case["after"]]
    paired = [case for case in ran if case["before"]]
    return {
        "v": FORMAT,
        "ok": not any(counts[verdict] for verdict in VERDICTS[:4]),
        "counts": counts,
        "before": _totals([case["before"] for case in paired]),
        "after": _totals([case["after"] for case in paired or ran]),
        "spent": {"tokens": spent.tokens, "cost": spent.cost / MILLIONTHS},
        "cases": sorted(cases, key=lambda case: (VERDICTS.index(case["verdict"]), _change(case))),
    }


def _about(case: Case) -> Json:
    return {"id": case.id, "mission": case.mission or None, "agent": case.agent, "objective": case.objective}


def _side(scored: Scored) -> Json:
    trial, values = scored.trial, [score.value for score in scored.scores.values() if score.value is not None]
    return {
        "score": fmean(values),
        "scores": {name: {"score": score.value, "reason": score.reason} for name, score in scored.scores.items()},
        **{name: getattr(trial, name) for name in (*_MEASURES, "state", "error", "text", "data")},
        "calls": [
            {"agent": call.agent, "tool": call.tool, "arguments": call.arguments, "outcome": call.outcome}
            for call in trial.calls
        ],
    }


def _totals(sides: Sequence[Json]) -> Json | None:
    if not sides:
        return None
    sums = {name: round(sum(side[name] for side in sides), 6) for name in _MEASURES}
    return {"cases": len(sides), "score": fmean(side["score"] for side in sides)} | sums


def _change(case: Json) -> float:
    return case["after"]["score"] - (case["before"]["score"] if case["before"] else 1) if case["after"] else 0
