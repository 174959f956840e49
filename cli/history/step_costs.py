"""Printing what each step cost, for `why --cost`."""

from rich.text import Text

from ...api.reports import StepCostReply
from ..terminal import output

_HEADINGS = ("TASK", "STEP", "MODEL", "INPUT", "CACHED", "OUTPUT", "COST", "LARGEST RESULTS")


def print_step_costs(steps: list[StepCostReply]) -> None:
    if not steps:
        output.say(("Nothing was spent.", "dim"), stderr=True)
        return
    rows: list[list[str | Text]] = [
        [step["task"], str(step["step"]), step["model"], *_sums([step]), _remarks(step)] for step in steps
    ]
    lost = sum(step["lost_tokens"] for step in steps)
    rows.append([output.line("total", "bold"), "", "", *_sums(steps), f"{lost:,} tokens lost" if lost else ""])
    output.table(_HEADINGS, rows)
    if unpriced := sorted({step["model"] for step in steps if step["input_tokens"] and not step["cost"]}):
        output.say(output.line(f"No cost was recorded for {', '.join(unpriced)}: free, or without a price.", "dim"))


def _sums(steps: list[StepCostReply]) -> list[str]:
    about = "~" * any(step["estimated"] for step in steps)
    input = sum(step["input_tokens"] for step in steps)
    return [
        f"{about}{input:,}",
        f"{min(sum(step['cached_tokens'] for step in steps) / (input or 1), 1):.0%}",
        f"{about}{sum(step['output_tokens'] for step in steps):,}",
        output.money(sum(step["cost"] for step in steps)),
    ]


def _remarks(step: StepCostReply) -> str:
    parts = [f"{each['tool']} ({each['call']}) ~{each['tokens']:,}" for each in step["largest_results"]]
    if step["lost_tokens"]:
        parts.insert(0, f"{step['error'] or 'reported'}: {step['lost_tokens']:,} tokens")
    return ", ".join(parts)
