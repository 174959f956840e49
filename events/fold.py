"""From events to the state of a task. Lifecycle, lease and budget come out the same with or without the key."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import json
from msgspec.structs import replace

from . import sources
from . import types as e
from .content import CallResult, PastStep
from .given_addresses import given_in
from .ids import TaskId
from .quotes import GONE
from .reading import ATTACHMENT_REFUSED, NO_ROOM, REFUSED, as_text, how_to_read_on, result_name
from .sources import Source
from .task import Call, Lease, Proposal, Question, Step, Task
from .values import INSTRUCTIONS, PDF, FileRef, Reply, ToolCall, TopUp, estimate_tokens

_UNREAD = ToolCall("", "", "")
_FRAMING = 8
"""Tokens that a provider adds around one message or call."""
_ERASED_NAME = GONE.decode()


def fold(id: TaskId, task: Task | None, events: Iterable[e.Event], clock: int) -> Task:
    """Return the task's state after one commit's events."""
    for event in events:
        if task is not None:
            task = evolve(task, event, clock)
        elif isinstance(event, e.TaskStarted):
            files = _by_name(event.content.files)
            task = Task(id, event, clock, event.limits, clock, untrusted=event.untrusted, files=files)
            task = _with_sources(replace(task, tool_state=event.content.state), event.content.sources)
        else:
            break
    if task is None:
        raise ValueError("a task begins with task_started")
    return task


def evolve(task: Task, event: e.Event, clock: int) -> Task:
    return _EVOLVE[type(event)](task, event, clock)


def shortened(task: Task, how: e.HistoryShortened) -> Task:
    """The task with the steps that a shortened prompt keeps. The last step always stays."""
    task = replace(task, history=tuple(step for step in task.history if step.number >= how.first_step))
    if (step := task.current_step) and (chars := how.result_chars) is not None:
        results, whole = list[CallResult](), dict[str, FileRef | str]()
        for call in step.calls:
            name, text, start = result_name(task.id, call.id), call.result.text, max(chars - len(call.note), 0)
            mark = f"\n[Cut to its first {chars} characters to fit the context window.]"
            mark += how_to_read_on(how.reader, name, start) if call.id in how.readable else ""
            is_cut = call.tool != INSTRUCTIONS and len(text) > chars + len(mark)
            results.append(replace(call.result, text=text[:chars] + mark) if is_cut else call.result)
            if is_cut and call.id in how.readable:
                whole[name.partition("/")[2]] = text.removeprefix(call.note)
        task = replace(task, current_step=_with_results(step, results), cut=whole | task.cut)
    return _text_only(task, NO_ROOM) if how.text_only else task


def _text_only(task: Task, why: str) -> Task:
    def bare(step: Step) -> Step:
        return _with_results(step, [as_text(call.result, why) for call in step.calls])

    opened, step = (each and bare(each) for each in (task.opened, task.current_step))
    return replace(task, opened=opened, history=tuple(map(bare, task.history)), current_step=step)


def _with_results(step: Step, results: Sequence[CallResult]) -> Step:
    calls = tuple(replace(call, result=result) for call, result in zip(step.calls, results, strict=True))
    saved = sum(_size(old.result) - _size(new.result) for old, new in zip(step.calls, calls, strict=True))
    return replace(step, calls=calls, tokens=step.tokens - saved)


def _size(result: CallResult) -> int:
    return estimate_tokens(result.text) + _FRAMING + sum(each.tokens for each in result.shown)


def _wholes(results: Iterable[CallResult]) -> dict[str, FileRef | str]:
    return {each.whole.name: each.whole for each in results if each.whole and each.reads_on}


def _by_name(files: Iterable[FileRef]) -> dict[str, FileRef]:
    return {file.name: file for file in files if file.name != _ERASED_NAME}


def _with_sources(task: Task, more: Sequence[Source]) -> Task:
    return replace(task, sources=sources.merged(task.sources, more)) if more else task


def _sources_in(result: CallResult) -> Sequence[Source]:
    return sources.parse(result.text) if result.cites else result.sources


def _current_step(task: Task) -> Step:
    if task.current_step is None:
        raise ValueError("an event about a reply precedes the first reply")
    return task.current_step


def _with_call(task: Task, id: str, tokens: int = 0, **changes: Any) -> Step:
    step = _current_step(task)
    index = int(id.partition(".")[2]) - 1
    calls = (*step.calls[:index], replace(step.calls[index], **changes), *step.calls[index + 1 :])
    return replace(step, calls=calls, tokens=step.tokens + tokens)


def _inherited_step(past: PastStep) -> Step:
    calls = tuple(
        Call(
            f"{past.step}.{n}",
            call.tool,
            call.request,
            "finished",
            note=call.note,
            outcome=call.outcome,
            result=call.result,
            took_effect_in_origin=call.took_effect,
        )
        for n, call in enumerate(past.calls, 1)
    )
    return Step(past.step, past.reply, past.finish, calls, past.tokens, past.correction)


def _forked(task: Task, event: e.TaskForked, _: int) -> Task:
    past = event.content
    *earlier, step = [*map(_inherited_step, past.steps)] or [None]
    return replace(
        _with_sources(task, [each for old in past.steps for call in old.calls for each in _sources_in(call.result)]),
        current_step=step,
        opened=next((each for each in earlier if each and not each.number), None),
        history=tuple(each for each in earlier if each and each.number),
        opening=past.opening,
        notes=past.notes,
        values=past.values,
        files=_by_name(past.files),
        artifacts=_by_name(past.artifacts),
        cut=_wholes(call.result for old in past.steps for call in old.calls),
    )


def _claimed(task: Task, event: e.TaskClaimed, _: int) -> Task:
    lease, takeovers = Lease(event.worker, event.sequence, event.delivery), task.takeovers + bool(task.lease)
    return replace(task, lease=lease, version=event.version, takeovers=takeovers)


def _released(task: Task, event: e.TaskReleased, _: int) -> Task:
    return replace(task, lease=None, round=task.round + 1)


def _moved(task: Task, grant: str, *, lacks: bool = False) -> Task:
    return replace(task, grant=grant, lacks_grant=lacks, lease=None, round=task.round + 1)


def _taken_over(task: Task, event: e.TaskTakenOver, clock: int) -> Task:
    if limits := event.limits:
        start = replace(task.start, limits=limits, untrusted=event.untrusted, content=event.content)
        task = replace(fold(task.id, None, [start], clock), started_at=task.started_at)
    return _moved(task, "")


def _ended(task: Task, event: e.TaskEnded, _: int) -> Task:
    # The lease stays, so that its runner can still tell whether it was superseded.
    return replace(task, end=event)


def _retried(task: Task, event: e.TaskRetried, clock: int) -> Task:
    step = task.current_step
    if step and not step.calls and step.correction is None and not task.holds:
        step = replace(step, correction="That answer could not be used. Answer again.")
    if step and task.end and task.end.error == "instructions_failed":
        calls = tuple(replace(call, status="new") if call.tool == INSTRUCTIONS else call for call in step.calls)
        step = replace(step, calls=calls)
    task = replace(task, end=None, retries=event.retry, began_at=clock, current_step=step, corrections=0, window=None)
    task = replace(task, prompted=min(task.prompted, task.steps))  # The code may have been mended since.
    return replace(task, lease=None, round=task.round + 1, successor="", queued=None, retry_at=0, outage_since=0)


def _ask(task: Task, question: Question, clock: int) -> Task:
    return replace(task, questions=task.questions | {question.id: replace(question, since=clock)})


def _hold(task: Task, question: Question, clock: int) -> Task:
    return replace(_ask(task, question, clock), holds=task.holds | {question.id})


def _close(task: Task, id: str, answer: str) -> Task:
    question = replace(task.questions[id], open=False, answer=answer)
    return replace(task, questions=task.questions | {id: question}, holds=task.holds - {id})


def _raise(task: Task, by: TopUp) -> Task:
    limits, raised = task.limits, task.raised
    cost = None if limits.cost is None else limits.cost + by.cost
    limits = replace(limits, tokens=limits.tokens + by.tokens, cost=cost, steps=limits.steps + by.steps)
    return replace(task, limits=limits, raised=TopUp(raised.tokens + by.tokens, raised.cost + by.cost))


def _parked(task: Task, event: e.TaskParked, clock: int) -> Task:
    return _hold(replace(task, takeovers=0), Question(event.question, "", "parked", event.content.text), clock)


def _exhausted(task: Task, event: e.BudgetExhausted, clock: int) -> Task:
    return _hold(task, Question(event.question, "", "budget", event.content.text), clock)


def _raised(task: Task, event: e.BudgetRaised, _: int) -> Task:
    return _raise(_close(task, event.question, "raised") if event.question else task, event.by)


def _ruled(task: Task, event: e.GuardrailRuled, clock: int) -> Task:
    if event.question:
        task = _hold(task, Question(event.question, "", "guardrail", event.content.reason, event.approvers), clock)
    if event.phase == "before_model":
        task = replace(task, screened=event.step)
    if (shown := event.content.arguments) is not None and (call := task.call(event.call)):
        return replace(task, current_step=_with_call(task, call.id, request=replace(call.request, arguments=shown)))
    if (text := event.content.text) is None:
        return task
    if (call := task.call(event.call) if event.call else None) is None:
        return replace(task, opening=text)
    if event.phase == "before_tool":
        return replace(task, current_step=_with_call(task, call.id, arguments=json.decode(text), approval=None))
    result = replace(call.result, text=text)
    # What was redacted in this text would still be in a PDF.
    result = replace(result, shown=tuple(each for each in result.shown if each.file.media_type != PDF))
    return replace(task, current_step=_with_call(task, call.id, _size(result) - _size(call.result), result=result))


def _peers_listed(task: Task, event: e.PeersListed, _: int) -> Task:
    found = event.content
    return replace(task, peers=found.peers, successors=found.successors, rights=found.rights)


def _recalled(task: Task, event: e.HistoryRecalled, _: int) -> Task:
    if event.content.state and task.must_recall:  # Not when it is shortened, nor in a fork.
        task = replace(task, tool_state=event.content.state)
    files = _by_name(event.content.files) | task.files
    return replace(task, files=files, recalled=event, untrusted=task.untrusted or event.untrusted)


def _history_shortened(task: Task, event: e.HistoryShortened, _: int) -> Task:
    return replace(shortened(task, event), window=event.window)


def _requested(task: Task, event: e.ModelRequested, clock: int) -> Task:
    return replace(task, request=event, requested_at=clock)


def _new_calls(event: e.ModelReplied | e.CallsPlanned) -> tuple[Call, ...]:
    requests = event.content.calls or (_UNREAD,) * len(event.tools)
    return tuple(
        Call(f"{event.step}.{n}", tool, request)
        for n, (tool, request) in enumerate(zip(event.tools, requests, strict=True), 1)
    )


def _prompt_written(task: Task, event: e.PromptWritten, _: int) -> Task:
    prompt = event.content
    if last := task.prompt:
        system = last.system if prompt.system is None else prompt.system
        prompt = replace(prompt, system=system, tools=last.tools if prompt.tools is None else prompt.tools)
    return replace(task, by_code=True, prompt=prompt, prompted=event.step)


def _planned_by_code(task: Task, event: e.CallsPlanned) -> Task:
    plan, last = event.content, task.current_step
    calls = tuple(
        replace(call, needs_approval=n in plan.for_approval, is_inline=n in plan.inline)
        for n, call in enumerate(_new_calls(event), 1)
    )
    if last and last.number == event.step:
        step = replace(last, calls=calls)
    else:
        step = Step(event.step, Reply(), "planned", calls, 0, untrusted=task.untrusted)
        if last:
            task = replace(task, history=(*task.history, last)) if last.number else replace(task, opened=last)
    return replace(task, by_code=True, current_step=step, notes=plan.notes)


def _planned(task: Task, event: e.CallsPlanned, _: int) -> Task:
    if event.by_code:
        return _planned_by_code(task, event)
    plan, calls = event.content, _new_calls(event)
    if task.current_step and (given := given_in(task, task.current_step, is_untrusted_after=task.untrusted)):
        task = replace(task, given=task.given | given)
    if plan.timings:
        calls = tuple(replace(call, timing=plan.timings.get(n, call.timing)) for n, call in enumerate(calls, 1))
    step = Step(event.step, Reply(plan.rationale), "planned", calls, 0, untrusted=task.untrusted)
    values = plan.update.applied_to(task.values) if plan.update else task.values
    return replace(task, current_step=step, notes=plan.notes, engages=event.engages, values=values)


def _replied(task: Task, event: e.ModelReplied, _: int) -> Task:
    reply, calls = event.content, _new_calls(event)
    tokens = estimate_tokens(reply.text) + _FRAMING
    tokens += sum(estimate_tokens(call.name + call.arguments) + _FRAMING for call in reply.calls)
    if reply.extra or any(call.extra for call in reply.calls):
        # Its reasoning is sent back and counted as input, however little of it the provider shows.
        tokens = max(tokens, event.usage.output_tokens + _FRAMING)
    if task.current_step and task.current_step.number == 0:
        task = replace(task, opened=task.current_step, current_step=None)
    step = Step(event.step, reply, event.finish, calls, tokens, untrusted=task.untrusted)
    if task.by_code:
        step = replace(step, calls=(), prompt=task.prompt, usage=event.usage)
    return replace(
        task,
        request=None,
        outage_since=0,
        takeovers=0,
        current_step=step,
        history=(*task.history, task.current_step) if task.current_step else (),
        own_tokens=task.own_tokens + event.usage.tokens,
        cost=task.cost + event.cost,
    )


def _model_failed(task: Task, event: e.ModelFailed, clock: int) -> Task:
    if event.error == ATTACHMENT_REFUSED:
        task = replace(_text_only(task, REFUSED), recalled=task.recalled and replace(task.recalled, unshown="all"))
    if event.retry_at:
        task = replace(task, retry_at=event.retry_at, outage_since=task.outage_since or clock, takeovers=0)
    return replace(task, request=None, own_tokens=task.own_tokens + event.charged, cost=task.cost + event.cost)


def _output_refused(task: Task, event: e.OutputRefused, _: int) -> Task:
    step, text = _current_step(task), event.content.text
    step = replace(step, correction=text, tokens=step.tokens + estimate_tokens(text) + _FRAMING)
    if event.citations:
        return replace(task, current_step=step, citations_refused=True)
    return replace(task, current_step=step, corrections=task.corrections + 1)


def _proposed(task: Task, event: e.CallProposed, clock: int) -> Task:
    proposal = Proposal(
        event.proposal, event.call, event.tool, event.content, event.expires, event.approvers, since=clock
    )
    task = _overtake_questions(task, event.call)
    step = _with_call(task, event.call, status="proposed", arguments=event.content.arguments)
    return replace(task, current_step=step, proposals=task.proposals | {proposal.id: proposal})


def _decided(task: Task, event: e.ProposalDecided, _: int) -> Task:
    proposal = replace(task.proposals[event.proposal], state=event.state)
    decision, step = event.content, task.current_step
    if event.state == "approved":
        note = f"The user approved this and said: {decision.feedback}\n" if decision.feedback else ""
        if decision.arguments is not None:
            edited = decision.arguments != proposal.content.arguments
            proposal = replace(proposal, content=replace(proposal.content, arguments=decision.arguments), edited=edited)
            note += f"The user changed the arguments to {json.encode(decision.arguments).decode()}\n"
        approved = {"arguments": proposal.content.arguments, "approval": proposal.approvers, "note": note}
        step = _with_call(task, proposal.call, 0, status="approved", **approved)
    return replace(task, current_step=step, proposals=task.proposals | {proposal.id: proposal})


def _asked(task: Task, event: e.QuestionAsked, clock: int) -> Task:
    asked = event.content
    question = Question(event.question, event.call, "question", asked.text, choices=asked.choices, form=asked.form)
    is_running = (call := task.call(event.call)) and call.status == "running"
    step = task.current_step if is_running else _with_call(task, event.call, status="asked")
    return _ask(replace(task, current_step=step), question, clock)


def _answered(task: Task, event: e.QuestionAnswered, _: int) -> Task:
    return _close(task, event.question, event.content.text)


def _overtake_questions(task: Task, call: str) -> Task:
    if overtaken := [q for q in task.questions.values() if q.open and q.call == call]:
        return replace(task, questions=task.questions | {q.id: replace(q, open=False) for q in overtaken})
    return task


def _call_started(task: Task, event: e.CallStarted, clock: int) -> Task:
    task = _overtake_questions(task, event.call) if event.attempt > 1 else task
    step = _with_call(task, event.call, status="running", effect=event.effect, attempt=event.attempt, started_at=clock)
    if event.effect == "write":
        return replace(task, current_step=step, unreported=task.unreported | {(event.call, event.attempt)})
    return replace(task, current_step=step)


def _call_finished(task: Task, event: e.CallFinished, _: int) -> Task:
    result = event.content
    step = _with_call(task, event.call, _size(result), status="finished", outcome=event.outcome, result=result)
    unreported = task.unreported - {(event.call, event.attempt)}
    task = replace(
        task, current_step=step, unreported=unreported, untrusted=task.untrusted or event.untrusted, takeovers=0
    )
    task = _with_sources(_overtake_questions(task, event.call), _sources_in(result))
    if result.state:
        task = replace(task, tool_state=result.state.applied_to(task.tool_state))
    if result.reads_on:
        task = replace(task, cut=task.cut | _wholes([result]))
    if result.files:
        made = _by_name(result.files)
        task = replace(task, files=task.files | made, artifacts=task.artifacts | made)
    return task


def _outcome_unknown(task: Task, event: e.OutcomeUnknown, clock: int) -> Task:
    task = _overtake_questions(task, event.call)
    question = Question(event.question, event.call, "outcome_unknown", event.content.text)
    step = _with_call(task, event.call, status="unknown")
    return _ask(replace(task, current_step=step), question, clock)


def _settled(task: Task, event: e.OutcomeSettled, _: int) -> Task:
    task = _close(task, event.question, event.verdict)
    if event.verdict != "run_again" or (call := task.call(task.questions[event.question].call)) is None:
        return task
    # The owner's word is not enough to repeat what the owner may not approve.
    approval = call.approval if call.approval and call.approval.owner else None
    return replace(task, current_step=_with_call(task, call.id, status="approved", approval=approval))


def _arrived_late(task: Task, event: e.ResultArrivedLate, _: int) -> Task:
    return replace(task, unreported=task.unreported - {(event.call, event.attempt)})


def _delegated(task: Task, event: e.TaskDelegated, _: int) -> Task:
    task = replace(task, successor=event.child) if event.hands_off else task
    step = _with_call(task, event.call, status="delegated")
    return replace(
        task, current_step=step, children=task.children + 1, delegations=task.delegations | {event.child: event}
    )


def _delegation_ended(task: Task, event: e.DelegationEnded, _: int) -> Task:
    return replace(
        _raise(task, event.raised),
        cost=task.cost + event.cost,
        delegations={child: open for child, open in task.delegations.items() if child != event.child},
        descendant_tokens=task.descendant_tokens + event.tokens,
        descendants=task.descendants + event.tasks,
    )


_EVOLVE: dict[type[e.Event], Callable[[Task, Any, int], Task]] = {
    e.TaskForked: _forked,
    e.TaskClaimed: _claimed,
    e.AgentChanged: lambda task, event, clock: replace(task, version=event.after),
    e.TaskReleased: _released,
    e.TaskEnded: _ended,
    e.TaskRetried: _retried,
    e.TaskParked: _parked,
    e.TaskHandedOver: lambda task, event, clock: _moved(task, event.grant),
    e.GrantLacking: lambda task, event, clock: _moved(task, event.grant, lacks=True),
    e.TaskTakenOver: _taken_over,
    e.TaskQueued: lambda task, event, clock: replace(task, queued=event),
    e.TaskDequeued: lambda task, event, clock: replace(task, queued=None, retry_at=0),
    e.FollowerNoted: lambda task, event, clock: replace(task, followers=task.followers | {event.follower}),
    e.HistoryRecalled: _recalled,
    e.BudgetExhausted: _exhausted,
    e.BudgetRaised: _raised,
    e.UsageReported: lambda task, event, clock: replace(task, own_tokens=task.own_tokens + event.tokens),
    e.GuardrailRuled: _ruled,
    e.PeersListed: _peers_listed,
    e.HistoryShortened: _history_shortened,
    e.PromptWritten: _prompt_written,
    e.ModelRequested: _requested,
    e.ModelReplied: _replied,
    e.ModelFailed: _model_failed,
    e.OutputRefused: _output_refused,
    e.CallsPlanned: _planned,
    e.CallProposed: _proposed,
    e.ProposalDecided: _decided,
    e.QuestionAsked: _asked,
    e.QuestionAnswered: _answered,
    e.CallStarted: _call_started,
    e.CallFinished: _call_finished,
    e.OutcomeUnknown: _outcome_unknown,
    e.OutcomeSettled: _settled,
    e.ResultArrivedLate: _arrived_late,
    e.TaskDelegated: _delegated,
    e.DelegationEnded: _delegation_ended,
}
IGNORED_EVENTS = (e.DamageFound, e.MissionErased, e.MissionRemoved)
"""Events about a whole mission, which are never folded into a task."""
