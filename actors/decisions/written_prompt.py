"""Rebuilds a prompt that an agent's code wrote, from the parts that its steps recorded."""

from collections.abc import Callable, Sequence

from cachetools import LRUCache
from msgspec.structs import replace

from ...events.task import Call, Step, Task
from ...events.values import Message
from ...events.written import PromptPart, WrittenPrompt, key_of_message

_KEPT_PROMPTS = 16


def step_numbered(task: Task, number: int) -> Step:
    """Return a step of a task that code runs, which keeps them all."""
    step = task.current_step if number == task.steps else task.history[number - 1]
    assert step is not None
    return step


class WrittenMessages:
    """Gives the messages of written prompts. It keeps the last few, so that each prompt adds only its new ones."""

    def __init__(self, opening: Callable[[Task], Message], result: Callable[[Call], Message]) -> None:
        self._opening, self._result = opening, result
        self._earlier: Sequence[Message] = ()
        self._history: dict[str, Message] = {}
        self._last: WrittenPrompt | None = None
        self._made = LRUCache[int, list[Message]](_KEPT_PROMPTS)

    def of(self, task: Task, earlier: Sequence[Message]) -> list[Message]:
        """Return the messages of the prompt for the task's next step."""
        assert task.prompt is not None
        if earlier != self._earlier or task.prompt is self._last:  # Something was erased, or a provider refused it.
            self._earlier, self._history = earlier, {key_of_message(each): each for each in earlier}
            self._made.clear()
        self._last, chain = task.prompt, [task.prompt]
        while (follows := chain[-1].follows) and follows not in self._made:
            chain.append(step_numbered(task, follows).prompt or WrittenPrompt())
        new = (self.message(task, part) for prompt in reversed(chain) for part in prompt.parts)
        self._made[task.steps + 1] = messages = [*(self._made[follows] if follows else ()), *filter(None, new)]
        return messages

    def message(self, task: Task, part: PromptPart) -> Message | None:
        """Return what a part stands for. None if that was in an earlier turn, which is erased."""
        match part.source.split():
            case ["opening"]:
                return self._opening(task)
            case ["history", key]:
                return self._history.get(key)
            case ["reply", number]:
                reply = step_numbered(task, int(number)).reply
                return Message("assistant", reply.text, reply.calls, reply.extra)
            case ["result", id] if part.message:
                step, _, number = id.partition(".")
                found = self._result(step_numbered(task, int(step)).calls[int(number) - 1])
                return replace(part.message, text=found.text, attachments=found.attachments)
            case _:
                return part.message
