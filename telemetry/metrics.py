"""This process's counters. Labels are names from the configuration and fixed words, never content."""

from collections import Counter, defaultdict
from typing import NamedTuple

from ..events import types as e
from ..events.change import Change

_MOST_SERIES = 2000
"""For each metric. Servers can bring new tools without end, and those past it count as `other`."""


class Metric(NamedTuple):
    """A counter's name, help text and label names, as Prometheus shows them."""

    name: str
    help: str
    labels: tuple[str, ...] = ()


TAKEOVERS = Metric("remit_takeovers_total", "Tasks taken over from a silent worker.", ("agent",))
TASKS = Metric("remit_tasks_ended_total", "Tasks that ended.", ("agent", "state"))
TOKENS = Metric("remit_tokens_total", "Tokens used: input, output, lost or remote.", ("agent", "kind"))
MODEL_CALLS = Metric("remit_model_calls_total", "Model calls: ok, or the error.", ("agent", "outcome"))
TOOL_CALLS = Metric(
    "remit_tool_calls_total", "Calls that got their result, or are in doubt.", ("agent", "tool", "outcome")
)
SEARCH_ERRORS = Metric("remit_search_errors_total", "Engines, providers, feeds and pages that failed.", ("part",))

_COMMON_AND_UNCOUNTED = (e.ModelRequested, e.CallStarted)

counts: dict[Metric, Counter[tuple[str, ...]]] = defaultdict(Counter)


def count(metric: Metric, *labels: str, by: int = 1) -> None:
    series = counts[metric]
    series[labels if labels in series or len(series) < _MOST_SERIES else ("other",) * len(labels)] += by


def count_commit(change: Change) -> None:
    # Until a worker has claimed it, a task's agent is whatever its user typed.
    agent = task.agent if (task := change.task).version else ""
    for event in change.events:
        if isinstance(event, _COMMON_AND_UNCOUNTED):
            continue
        if isinstance(event, e.ModelReplied):
            count(MODEL_CALLS, agent, "ok")
            count(TOKENS, agent, "input", by=event.usage.input_tokens)
            count(TOKENS, agent, "output", by=event.usage.output_tokens)
        elif isinstance(event, e.CallFinished):
            count(TOOL_CALLS, agent, event.tool, event.outcome)
        elif isinstance(event, e.TaskClaimed):
            count(TAKEOVERS, agent, by=bool(change.before and change.before.lease))
        elif isinstance(event, e.TaskEnded):
            count(TASKS, agent, event.state)
        elif isinstance(event, e.ModelFailed):
            count(MODEL_CALLS, agent, event.error)
            count(TOKENS, agent, "lost", by=event.charged)
        elif isinstance(event, e.OutcomeUnknown):
            count(TOOL_CALLS, agent, event.tool, "unknown")
        elif isinstance(event, e.UsageReported):
            count(TOKENS, agent, "remote", by=event.tokens)
