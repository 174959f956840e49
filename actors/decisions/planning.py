"""Records the calls that code has planned. They pass the same rights, rules, guardrails and approvals as a model's."""

from collections.abc import Container, Iterable

from msgspec import json
from msgspec.structs import replace

from ...base.json import Json
from ...events import types as e
from ...events.change import Change
from ...events.content import Plan
from ...events.values import ToolCall


def plan_calls(
    change: Change,
    calls: Iterable[tuple[str, Json]],
    plan: Plan | None = None,
    *,
    known: Container[str] | None = None,
    step: int | None = None,
    engages: bool = False,
) -> None:
    """Add a step with these calls. Each is a tool, `ask` or `delegate`, with its arguments. There is at least one.

    Where a user chose the names, `known` keeps those that are no tool's out of the clear envelope.
    """
    requests = tuple(ToolCall("", name, json.encode(arguments).decode()) for name, arguments in calls)
    names = tuple(each.name if known is None or each.name in known else "" for each in requests)
    content = replace(plan or Plan(), calls=requests)
    change.add(e.CallsPlanned(change.task.steps + 1 if step is None else step, names, content, engages))
