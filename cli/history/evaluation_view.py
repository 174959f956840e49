"""Prints the report of `remit eval`."""

from collections.abc import Callable

from msgspec import json

from ...base.json import Json
from ..terminal import output

_STYLES = {"worse": "red", "failed": "red", "error": "yellow", "skipped": "yellow", "better": "green"}
_MEASURES: dict[str, Callable[[float], str]] = {
    "score": "{:.2f}".format,
    "tokens": "{:,}".format,
    "cost": output.money,
    "steps": str,
}
_DETAILED, _WIDTH, _MOST_CALLS = 10, 300, 5


def show_report(report: Json) -> None:
    cases: list[Json] = report["cases"]
    rows = [
        [case["id"], output.line(case["verdict"], _STYLES.get(case["verdict"], "dim")), *_cells(case), _about(case)]
        for case in cases
    ]
    totals = [["all", "", *_cells(report), ""]] if report["after"] else []
    output.table(["CASE", "VERDICT", *map(str.upper, _MEASURES), "OBJECTIVE"], [*rows, *totals])
    noted = [case for case in cases if case["verdict"] != "skipped" and (case["reasons"] or case["unrecorded"])]
    for case in noted[:_DETAILED]:
        _show_case(case)
    output.say()
    if len(noted) > _DETAILED:
        output.say((f"--json has the details of {len(noted) - _DETAILED} more.", "dim"))
    counts = ", ".join(f"{number} {verdict}" for verdict, number in report["counts"].items() if number)
    spent = report["spent"]
    cost = f", at a cost of {output.money(spent['cost'])}" if spent["cost"] else ""
    output.say(("✓ ", "green") if report["ok"] else ("✗ ", "red"), f"{counts}. Spent {spent['tokens']:,} tokens{cost}.")
    if report["counts"]["skipped"]:
        output.say(("The budget did not suffice for the skipped cases; raise --tokens or --cost.", "yellow"))
    if unrecorded := sum(bool(case["unrecorded"]) for case in cases):
        output.say((f"{unrecorded} of {len(cases)} cases made calls that are not in the record.", "yellow"))


def _about(case: Json) -> str:
    return output.line(case["objective"], width=60).plain


def _cells(sides: Json) -> list[str]:
    shown = [side for side in (sides["before"], sides["after"]) if side]
    return [" → ".join(dict.fromkeys(word(side[name]) for side in shown)) for name, word in _MEASURES.items()]


def _show_case(case: Json) -> None:
    output.say()
    output.say(output.line(case["id"], "bold"), f" ({case['verdict']})")
    lines = [("why", reason) for reason in case["reasons"]]
    for call in case["unrecorded"][:_MOST_CALLS]:
        how = ", answered from a similar one" if call["answered"] else ""
        lines.append(("no record", f"{call['tool']}({json.encode(call['arguments']).decode()}){how}"))
    if case["reasons"]:
        lines += [(side, case[side]["error"] or case[side]["text"]) for side in ("before", "after") if case[side]]
    for name, text in lines:
        output.say((f"  {name:<11}", "dim"), output.line(text, width=_WIDTH))
