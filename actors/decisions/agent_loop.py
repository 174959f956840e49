"""The reasoning loop as pure decisions: what to ask the model, and what its reply leads to."""

import dataclasses
from collections.abc import Iterable

from msgspec import json
from msgspec.structs import replace

from ...base.errors import RemitError
from ...base.text import quoted
from ...events import types as e
from ...events.change import Change
from ...events.content import TaskResult, Text
from ...events.fold import shortened
from ...events.policy.rights import Rights
from ...events.reading import ATTACHMENT_REFUSED
from ...events.task import Step, Task
from ...events.values import INSTRUCTIONS, Reply
from ...llm.model import Completion, ModelError
from ...llm.settings import LEAST_OUTPUT_TOKENS
from ...tools.base import RESERVED_NAMES
from .answers import structured, tool_called_in
from .budget import prompt_tokens, request_within_budget, reservation, run_out
from .calls import dispatch
from .citations import review, texts_in
from .context import Agent, DecisionContext
from .guardrails import check_of, record, rulings_of, screen_prompt
from .initial_calls import MAX_OPENING_CALLS, opening_calls, opening_reads
from .instructions import lacks_instructions, why_no_instructions
from .outage import next_try
from .outcomes import block_task, end_if_overdue, end_task
from .planning import plan_calls
from .prompt import has_attachments
from .reading import may_read_on
from .shortening import fitted
from .validators import reject_invalid_inputs, validated_output

MAX_CALLS = 256
_CORRECTIONS = 3
_CORRECTION_TOKENS = 1000
_SHORTEST_RESULT = 200


def advance(change: Change, context: DecisionContext) -> None:
    """Start all that can start now: the step's calls or, once they have finished, the next step."""
    if change.task.end or change.task.request or end_if_overdue(change):
        return
    try:
        Rights(change.id.user, context.user, ()).check_agent(context.agent.name)
    except RemitError as error:
        end_task(change, "failed", error.code, error.message)
        return
    if context.agent.classes:
        reject_invalid_inputs(change, context)
    planner = context.agent.planner
    while _goes_on(change):
        if planner:
            planner.before_calls(change, context)
        if not change.task.end:
            dispatch(change, context)
        if not _goes_on(change) or any(call.status != "finished" for call in change.task.calls):
            return
        if (part := change.task.start.part) and part not in context.agent.parts:
            end_task(change, "failed", "graph_changed", f"the workflow changed under this run: node '{part}' is gone")
        elif change.task.by_code and not (planner and planner.asks_model):
            end_task(change, "failed", "departed", "it was begun by the agent's code. Restore `code`, and retry")
        elif planner and not planner.asks_model:
            planner.go_on(change, context)
        elif problem := why_no_instructions(change.task):
            end_task(change, "failed", "instructions_failed", problem)
        elif lacks_instructions(change.task, context.agent.definition):
            plan_calls(change, [(INSTRUCTIONS, {})], step=0)
        elif change.task.current_step or not _open(change, context.agent):
            before = len(change.events)
            planner.go_on(change, context) if planner else _request(change, context)
            if not planner or change.task.request or len(change.events) == before:
                return


def _open(change: Change, agent: Agent) -> bool:
    if len(calls := opening_calls(change.task, agent.definition)) > MAX_OPENING_CALLS:
        end_task(change, "rejected", "too_large", f"the inputs refer to more than {MAX_OPENING_CALLS} things to read")
    elif calls := [*calls, *opening_reads(change.task, agent.definition)]:
        plan_calls(change, calls, known={*agent.tools, "handoff"}, step=0)
    return bool(calls)


def conclude(change: Change, context: DecisionContext) -> None:
    """Takes a reply without calls as the answer, once no guardrail holds it."""
    step = change.task.current_step
    if step and not step.calls and step.correction is None and _goes_on(change) and not change.task.by_code:
        _take_answer(change, context, step)


def take_reply(change: Change, context: DecisionContext, completion: Completion) -> None:
    agent, step, reply, usage = context.agent, change.task.steps + 1, completion.reply, completion.usage
    price = agent.definition.prices.get(f"{completion.provider}/{completion.model}")
    cost = price.of(usage, change.now) if price else 0
    if unusable := _why_unusable(change.task, agent, completion):
        code, message = unusable
        change.add(
            e.ModelFailed(step, code, usage.tokens, Text(message), completion.model, cost, provider=completion.provider)
        )
        if code == "budget_exhausted":
            run_out(change, code, message)
        else:
            end_task(change, "failed", code, message)
        return
    rulings, blocked = [], ""
    if "after_model" in agent.phases:
        check = check_of(change.task, "after_model", step, reply.text)
        (screening,) = context.screened([check])
        rulings, blocked = rulings_of(screening, check, "", agent.definition.approvers), screening.blocked
        if blocked:
            reply = Reply()
        elif screening.text != reply.text:
            reply = replace(reply, text=screening.text, extra=None)  # Its reasoning may hold what was redacted.
    # A name that the model made up is content, so it stays out of the clear part.
    tools = tuple(call.name if call.name in agent.tools or call.name in RESERVED_NAMES else "" for call in reply.calls)
    change.add(
        e.ModelReplied(step, completion.model, completion.provider, completion.finish, usage, tools, reply, cost)
    )
    record(change, rulings)
    if blocked:
        block_task(change, blocked)


def lowered_output_limit(task: Task, agent: Agent) -> int:
    """Return the output limit of the request in flight if the budget made it lower than the model's, or else 0."""
    lacking = reservation(task, agent)[0] - task.request.reserved if task.request else 0
    return max(agent.definition.max_output_tokens - lacking, LEAST_OUTPUT_TOKENS) if lacking > 0 else 0


def _why_unusable(task: Task, agent: Agent, completion: Completion) -> tuple[str, str] | None:
    """Return a code and a message if nothing of this reply may run, and the same request would fare no better."""
    calls, finish = completion.reply.calls, completion.finish
    if finish == "length" and (lowered := lowered_output_limit(task, agent)):
        return "budget_exhausted", f"the reply was cut off at {lowered} tokens, since the budget had no room for more"
    if calls and finish == "length":
        limit = f"its max_output_tokens of {agent.definition.max_output_tokens}"
        return "output_limit", f"the model reached {limit} while it wrote tool calls, so none ran; raise it and retry"
    if calls and finish == "refusal":
        return "model_refused", "the model refused to go on, or its reply was filtered, so none of its calls ran"
    if len(calls) > MAX_CALLS:
        return "too_many_calls", f"the model asked for {len(calls)} calls in one step; the limit is {MAX_CALLS}"
    return None


def take_refusal(change: Change, agent: Agent, error: ModelError, attached: Iterable[str]) -> None:
    """Go on with text alone, after the provider refused a request with these attachments.

    If they were not the cause, the next request is refused too, and that fails the task.
    """
    task, names = change.task, ", ".join(map(quoted, attached))
    message = f"{agent.name} went on without seeing {names}, apart from any text in it: {error.message}"
    change.add(
        e.ModelFailed(task.steps + 1, ATTACHMENT_REFUSED, 0, Text(message), task.request.model if task.request else "")
    )


def take_failure(change: Change, agent: Agent, error: ModelError) -> None:
    task, message = change.task, error.message
    retry_at = next_try(task, error.outage, change.now) if error.outage else 0
    if error.outage and task.outage_since and not retry_at:
        waited = (change.now - task.outage_since) / 1e6
        message += f"; the task waited {waited:.0f} s, and 'outage_seconds' or its deadline allows no further try"
    model = task.request.model if task.request else ""
    change.add(e.ModelFailed(task.steps + 1, error.code, 0, Text(message), model, retry_at=retry_at))
    if retry_at:
        return
    # The provider's count is the truth, and the estimate was too low by an unknown amount.
    may_shorten = error.code == "context_overflow" and not task.by_code
    if not may_shorten or not _shorten(change, agent, prompt_tokens(change.task, agent) * 3 // 5):
        end_task(change, "failed", error.code, message)


def _goes_on(change: Change) -> bool:
    return not (change.task.end or change.task.holds or change.task.retry_at)


def _request(change: Change, context: DecisionContext) -> None:
    agent = context.agent
    if change.task.steps >= (steps := change.task.limits.steps):
        run_out(change, "step_limit", f"{agent.name} reached the limit of {steps} steps")
        return
    if agent.missing_tools:
        end_task(change, "failed", "tools_unavailable", agent.missing_tools)
        return
    screen_prompt(change, context)
    if not _goes_on(change):
        return
    task = change.task
    window = min(filter(None, (agent.definition.prompt_room, task.window)), default=None)
    if window and (tokens := prompt_tokens(task, agent)) > window and not _shorten(change, agent, window):
        message = f"the prompt needs about {tokens} tokens, and even shortened does not fit the {window} available"
        end_task(change, "failed", "context_overflow", message)
    else:
        request_within_budget(change, _with_affordable_output(change.task, agent))


def request_written(change: Change, agent: Agent) -> None:
    """Ask the model with the prompt that the agent's code has written."""
    request_within_budget(change, _with_affordable_output(change.task, agent))


def _with_affordable_output(task: Task, agent: Agent) -> Agent:
    """Halve a high output limit until the budget has room for it, so that a small share of a budget is of use."""
    while (limit := agent.definition.max_output_tokens) > LEAST_OUTPUT_TOKENS:
        if task.affords(*reservation(task, agent)):
            break
        definition = replace(agent.definition, max_output_tokens=max(limit // 2, LEAST_OUTPUT_TOKENS))
        agent = dataclasses.replace(agent, definition=definition)
    return agent


def _shorten(change: Change, agent: Agent, window: int) -> bool:
    """Shorten a prompt that is too long for the model.

    The conversation so far gives way first, but keeps an eighth of the window while the task's own steps can.
    """
    for least in (window // 8, 0):
        # Some room is won in advance, so that the start of the prompt stays cacheable for a few steps.
        excess = prompt_tokens(change.task, agent) - window * 3 // 4
        if _shorten_recalled(change, excess, least) and prompt_tokens(change.task, agent) <= window:
            return True
        if _shorten_steps(change, agent, window):
            return True
    return False


def _shorten_steps(change: Change, agent: Agent, window: int) -> bool:
    """Leaves out whole steps, oldest first, so calls and results stay paired.

    Then it leaves out images and PDFs, and then it cuts the last results.
    """
    if (task := change.task).current_step is None:
        return False
    excess, first_step = prompt_tokens(task, agent) - window * 3 // 4, task.current_step.number
    for step in task.history:
        if excess <= 0:
            first_step = step.number
            break
        excess -= step.tokens
    how, reading = e.HistoryShortened(first_step, window), agent.definition.reading
    readable = tuple(call.id for call in task.calls if may_read_on(agent, call.tool, call.result.text))
    while prompt_tokens(left := shortened(task, how), agent) > window:
        if how.first_step < task.current_step.number:
            how = replace(how, first_step=how.first_step + 1)
        elif has_attachments(left):
            how = replace(how, text_only=True)
        elif (chars := (how.result_chars or _longest_result(task)) * 3 // 4) >= _SHORTEST_RESULT:
            how = replace(how, result_chars=chars, reader=reading.spec.name if reading else "", readable=readable)
        elif readable:  # The tool that reads on takes room too.
            how, readable = replace(how, result_chars=None, reader="", readable=()), ()
        else:
            return False
    change.add(how)
    return True


def _longest_result(task: Task) -> int:
    return max((len(call.result.text) for call in task.calls), default=0)


def _shorten_recalled(change: Change, excess: int, least: int) -> bool:
    if (recalled := change.task.recalled) is None:
        return False
    shorter = fitted(recalled, max(sum(each.tokens for each in recalled.tasks) - excess, least))
    if shorter != recalled:
        change.add(shorter)
    return shorter != recalled


def _take_answer(change: Change, context: DecisionContext, step: Step) -> None:
    agent, text, data, truncated = context.agent, step.reply.text, None, step.finish == "length"
    if step.finish == "refusal":
        end_task(change, "failed", "model_refused", "the model refused to answer")
        return
    if truncated and not text.strip():
        limit = agent.definition.max_output_tokens
        end_task(change, "failed", "output_limit", f"the model used its {limit} max_output_tokens before it answered")
        return
    problem = ""
    if (schema := agent.definition.schema_for(change.task.start.content.skill)) is not None:
        try:
            data = validated_output(change.task, context, schema, written := structured(text, schema))
            text = text if data is written else json.encode(data).decode()
        except RemitError as error:
            problem = error.message
    if (problem or schema is None) and (tool := tool_called_in(text, {*agent.tools, *RESERVED_NAMES})):
        problem = f"the call of {tool} was written as text, so it did not run"
        _refuse(change, "call_as_text", problem, "Make it as a real tool call, or answer without it.")
        return
    if problem and truncated:
        limit = agent.definition.max_output_tokens
        end_task(change, "failed", "output_limit", f"the answer was cut off at the model's {limit} max_output_tokens")
        return
    if problem:
        _refuse(change, "invalid_output", problem, "Answer again, with the JSON alone.")
        return
    task, citations = change.task, ()
    if task.sources or any(tool.cites for tool in agent.definition.tools):
        found = review(
            text if schema is None else "\n".join(texts_in(data)), task.sources, task.start.content.objective
        )
        if found.problems and _may_correct(task, agent):
            change.add(e.OutputRefused(Text(_correction(found.problems)), citations=True))
            return
        text, citations = found.text if schema is None else text, tuple(found.citations)
    result = TaskResult(text, data, tuple(task.artifacts.values()), truncated, citations=citations)
    change.add(e.TaskEnded("completed", content=result))


def _refuse(change: Change, code: str, problem: str, advice: str) -> None:
    if change.task.corrections >= _CORRECTIONS:
        end_task(change, "failed", code, problem)
    else:
        change.add(e.OutputRefused(Text(f"Refused: {problem}. {advice}")))


def _may_correct(task: Task, agent: Agent) -> bool:
    """Whether to ask for better citations: once, and only within the limits. A marked answer beats a failed task."""
    has_step = task.steps < task.limits.steps
    return not task.citations_refused and has_step and task.affords(*reservation(task, agent, _CORRECTION_TOKENS))


def _correction(problems: list[str]) -> str:
    listed = "".join(f"\n- {problem}" for problem in problems)[: _CORRECTION_TOKENS * 2]
    return f"These citations failed their check:{listed}\nGive the whole answer again, with them corrected or left out."
