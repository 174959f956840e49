"""Finds the addresses that a task was given by its user or a tool.

What a model wrote after untrusted content gives none.
"""

from itertools import pairwise

from .policy.addresses import addresses_given
from .task import Step, Task
from .values import NODE

_SPEAKING = ("ok", "rejected", "settled")
"""A tool's or a person's words. An error or a refusal may quote the call."""


def given_at_start(task: Task) -> set[str]:
    told = task.start.content
    context = "" if task.start.takes_over else told.context  # The reason for a handoff is a model's.
    found = addresses_given([told.objective, context, told.inputs, [file.excerpt for file in told.files]])
    return found.difference(told.made_up)


def given_since(task: Task) -> set[str]:
    """Collect the addresses in a task's results so far, and in what a person approved."""
    approved = [each.content.arguments for each in task.proposals.values() if each.state == "approved"]
    found = addresses_given([approved, [*task.sources]]) | task.given
    for step, after in pairwise([*filter(None, (task.opened, *task.history, task.current_step)), task]):
        assert isinstance(step, Step)
        found |= given_in(task, step, is_untrusted_after=after.untrusted)
    return found


def given_in(task: Task, step: Step, *, is_untrusted_after: bool) -> set[str]:
    """Collect the addresses in one step's results.

    After untrusted content, one that a call was handed and gives back does not count.
    """
    found: set[str] = set()
    for call in step.calls:
        if call.status != "finished" or call.outcome not in _SPEAKING:
            continue
        # A fork's copied steps do not say when its origin met untrusted content.
        if call.tool == "delegate" and (is_untrusted_after or task.start.untrusted):
            found |= addresses_given([each.url for each in call.result.sources])
        elif not (step.untrusted or task.start.untrusted):
            found |= addresses_given([call.result.text, call.request.arguments])
        elif shown := addresses_given(call.result.text):
            found |= shown - addresses_given(task.values if call.tool.startswith(NODE) else call.request.arguments)
    return found
