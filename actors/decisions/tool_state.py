"""How the calls of one step share `context.state` without losing each other's changes."""

from collections.abc import Mapping

from msgspec.structs import replace

from ...events.content import CallResult, Outcome
from ...events.task import Call, Task
from ...events.values import INSTRUCTIONS, NODE
from ...tools.base import Tool
from ...tools.state import names_state


def waits_for_state(task: Task, call: Call, tools: Mapping[str, Tool]) -> bool:
    """Whether the call uses the state while another that does is running. It starts once that has its result."""
    if (tool := tools.get(call.tool)) is None or not names_state(tool):
        return False
    running = (tools.get(other.tool) for other in task.calls if other.status == "running")
    return any(other and names_state(other) for other in running)


def with_fitting_state(task: Task, call: Call, outcome: Outcome, result: CallResult) -> tuple[Outcome, CallResult]:
    """Return a call's outcome and result as they are recorded: without changes that no longer fit the state."""
    problem = result.state.problem_with(task.tool_state) if result.state else ""
    return without_state(call, outcome, result, problem) if problem else (outcome, result)


def without_state(call: Call, outcome: Outcome, result: CallResult, problem: str) -> tuple[Outcome, CallResult]:
    """Say that a call's changes to the state were not kept. One that had other effects still counts as having run."""
    told = f"changes to the state were not kept, since {problem}"
    is_for_code = call.tool == INSTRUCTIONS or call.tool.startswith(NODE)
    is_for_code |= call.status == "delegated" and not call.request.id  # A workflow reads its child's answer.
    if is_for_code or (call.effect == "read" and call.status != "delegated"):
        return "error", CallResult(f"{call.tool} ran, but its {told}")
    return outcome, replace(result, text=f"[This ran, but its {told}.]\n{result.text}", state=None)
