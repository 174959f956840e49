"""Instructions from a function. They are the result of a call in step 0, and so are recorded once for each task."""

from ...events.definition import Definition
from ...events.task import Call, Task
from ...events.values import INSTRUCTIONS


def instructions_call(task: Task) -> Call | None:
    opened = task.opened if task.steps else task.current_step
    return next((call for call in opened.calls if call.tool == INSTRUCTIONS), None) if opened else None


def instructions_of(task: Task) -> str:
    """What follows the fixed instructions in the task's system prompt."""
    call = instructions_call(task)
    return f"\n\n{call.result.text}" if call and call.result.text else ""


def lacks_instructions(task: Task, definition: Definition) -> bool:
    """Whether step 0 has passed without them, as when it was a handoff that was refused."""
    is_opening = task.current_step is not None and not task.steps
    return bool(definition.instructions_from) and is_opening and instructions_call(task) is None


def why_no_instructions(task: Task) -> str:
    """What went wrong with the function, if anything. The model is never asked without its instructions."""
    if task.steps or (call := instructions_call(task)) is None or call.outcome == "ok":
        return ""
    return call.result.text.replace(INSTRUCTIONS, "the instructions function", 1)
