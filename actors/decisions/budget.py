"""What the next model call may cost, and what happens when a task cannot afford it."""

from ...events import types as e
from ...events.change import Change
from ...events.content import Text
from ...events.task import Task
from ...events.values import MILLIONTHS, Usage
from .context import Agent
from .outcomes import end_task, next_question
from .prompt import task_tokens
from .tool_offer import toolbox_of


def money(cost: int) -> str:
    return f"{cost / MILLIONTHS:.6f}".rstrip("0").rstrip(".")


def prompt_tokens(task: Task, agent: Agent) -> int:
    if task.prompt:
        return task.prompt.tokens
    return agent.fixed_tokens + toolbox_of(task, agent.definition).tokens(task) + task_tokens(task, agent.definition)


def reservation(task: Task, agent: Agent, more_tokens: int = 0, *, now: int = 0) -> tuple[int, int]:
    """Return the tokens and cost to reserve, at the prices of the dearest model that may answer.

    Without `now`, it is an estimate at the prices of the task's last request.
    """
    if agent.model is None:
        return 0, 0
    definition, now = agent.definition, now or task.requested_at or task.began_at
    most = Usage(prompt_tokens(task, agent) + more_tokens, definition.max_output_tokens)
    return most.tokens, max((price.most_for(most, now) for price in definition.prices.values()), default=0)


def request_within_budget(change: Change, agent: Agent) -> None:
    task, definition = change.task, agent.definition
    limits, (tokens, cost) = task.limits, reservation(task, agent, now=change.now)
    if limits.cost is not None and (unpriced := set(definition.models) - definition.prices.keys()):
        lacks = f"{min(unpriced)} has no price; give it 'input_price' and 'output_price'"
        end_task(change, "failed", "no_price", f"the mission has a cost limit, and {lacks}")
    elif tokens > (left := limits.tokens - task.tokens_used):
        needs = f"the next model call needs up to {tokens} tokens, and {max(left, 0)} of {limits.tokens} are left"
        run_out(change, "budget_exhausted", needs)
    elif limits.cost is not None and cost > (left := limits.cost - task.cost_used):
        has = f"{money(max(left, 0))} of the cost limit of {money(limits.cost)} is left"
        run_out(change, "budget_exhausted", f"the next model call costs up to {money(cost)}, and {has}")
    else:
        provider, _, model = definition.models[0].partition("/")
        change.add(e.ModelRequested(task.steps + 1, tokens, model, cost, provider))


def run_out(change: Change, error: str, message: str) -> None:
    if change.task.limits.waits:
        change.add(e.BudgetExhausted(next_question(change.task), Text(f"Waiting for a top-up: {message}.")))
    else:
        end_task(change, "failed", error, message)
