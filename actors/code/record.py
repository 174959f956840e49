"""A task's steps as the facts that its code is handed, and the words for a run that departs from them."""

import zlib
from itertools import zip_longest

from msgspec import convert

from ...events.task import Call, Step, Task
from ...events.values import Usage
from ...events.written import PromptPart, WrittenPrompt, canonical
from ...tools.code import exchange as x
from ..decisions.written_prompt import step_numbered

Position = tuple[int, bool]
"""A step, and whether its calls are meant and not its reply."""

BEGINNING: Position = (0, True)
_SHOWN_CHARS = 300


def position_of(task: Task) -> Position:
    """Return the position of the task's last fact."""
    return (task.steps, bool(task.calls)) if task.steps else BEGINNING


def fact_at(task: Task, position: Position) -> x.Fact | None:
    if not 0 < position[0] <= task.steps:
        return None
    step = step_numbered(task, position[0])
    if position[1]:
        return x.Called(step.number, [_recorded(task, call) for call in step.calls]) if step.calls else None
    if step.prompt is None:
        return None
    system = zlib.crc32((step.prompt.system or "").encode())
    return x.Replied(step.number, step.prompt.digest, system, step.reply, step.usage or Usage(), step.finish)


def facts_after(task: Task, position: Position) -> list[x.Fact]:
    positions = ((step, is_calls) for step in range(position[0], task.steps + 1) for is_calls in (False, True))
    return [fact for each in positions if each > position and (fact := fact_at(task, each))]


def _recorded(task: Task, call: Call) -> x.RecordedCall:
    found, result = x.RecordedCall(call.id, call.request.name, call.request.arguments, call.is_inline), call.result
    if call.status == "finished":
        # Half of a result is no value.
        found.outcome, found.took_effect = ("error", False) if result.whole else (call.outcome, task.took_effect(call))
        found.text, found.note, found.final = result.text, call.note, call.arguments
        found.was_approved, found.attached_tokens = call.approval is not None, sum(s.tokens for s in result.shown)
        found.memo = convert(result.memo, x.CallMemo) if result.memo else None
    return found


def departure(task: Task, now: x.Progress) -> str:
    """Say where a run left its record: what is recorded there, and what the code did instead."""
    assert now.departs_at is not None
    number, at_calls = now.departs_at
    step = step_numbered(task, number)
    recorded = [(call.request.name, call.request.arguments) for call in step.calls]
    wanted = [(call.name, call.arguments) for call in now.calls]
    was, got = _calls(recorded, wanted) if at_calls else _asks(step.prompt), _instead(now, recorded)
    if not at_calls and now.prompt:
        was, got = _first_difference(task, step, now.prompt)
    elif at_calls and was == got:
        got += ", which has been added to `subagents` or taken out"
    where = f"the agent's code departed from its record at step {number}"
    return f"{where}. Recorded: it {was}. Now: it {got}. Restore the code, then `remit retry`"


def _instead(now: x.Progress, recorded: list[tuple[str, str]]) -> str:
    if now.calls:
        return _calls([(call.name, call.arguments) for call in now.calls], recorded)
    if now.failure:
        return f"fails: {now.failure[1]}"
    return f"answers {_shown(now.answer[0])!r}" if now.answer else _asks(now.prompt)


def _calls(calls: list[tuple[str, str]], others: list[tuple[str, str]]) -> str:
    """Word the calls that are not among the others, or else all."""
    shared = {(name, canonical(arguments)) for name, arguments in others}
    own = [(name, arguments) for name, arguments in calls if (name, canonical(arguments)) not in shared] or calls
    return "calls " + ", ".join(f"{_shown(name)}({_shown(arguments)})" for name, arguments in own[:5])


def _asks(prompt: WrittenPrompt | None) -> str:
    return f"asks the model, ending with {_part(prompt.parts[-1])}" if prompt and prompt.parts else "asks the model"


def _first_difference(task: Task, step: Step, prompt: WrittenPrompt) -> tuple[str, str]:
    for old, new in zip_longest(_all_parts(task, step.prompt), _all_parts(task, prompt)):
        if old != new:
            texts = [each.message.text if each and each.message else "" for each in (old, new)]
            same = next((at for at, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), min(map(len, texts)))
            start = max(same - _SHOWN_CHARS // 3, 0)
            return f"asks the model with {_part(old, start)}", f"asks the model with {_part(new, start)}"
    return _asks(step.prompt), _asks(prompt)


def _all_parts(task: Task, prompt: WrittenPrompt | None) -> list[PromptPart]:
    chain: list[WrittenPrompt] = []
    while prompt:
        chain.append(prompt)
        prompt = step_numbered(task, prompt.follows).prompt if prompt.follows else None
    return [part for each in reversed(chain) for part in each.parts if not part.source.startswith("history")]


def _part(part: PromptPart | None, start: int = 0) -> str:
    if part is None:
        return "no further message"
    if part.source or part.message is None:
        return {"opening": "the opening"}.get(part.source, f"the {part.source}")
    return f"the {part.message.role} message {'…' * bool(start) + _shown(part.message.text[start:])!r}"


def _shown(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARS else f"{text[:_SHOWN_CHARS]}…"
