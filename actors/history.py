"""Loads what a follow-up, or a task that took a conversation over, knows of the tasks before it.

A task records only which tasks those are. Their words stay under their own missions' keys, and are erased with them.
"""

import time
from collections.abc import Iterable, Mapping

from msgspec import MsgspecError, json
from msgspec.structs import replace

from ..broker.deployment import Deployment
from ..broker.stores.conversations import ARRIVAL_SECONDS, KEPT, Conversations, Place
from ..events import types as e
from ..events.content import Replacements
from ..events.ids import TaskId
from ..events.task import Task
from ..events.values import FileRef, Message, Recalled
from ..tools.guardrail import screen
from .decisions.context import Agent
from .decisions.guardrails import check_of
from .decisions.prompt import PromptMemory
from .decisions.shortening import fitted_in_stages, shared, within
from .earlier_files import latest_of
from .turns import Turn, TurnReader

_SHARE = 4
"""Every model call pays for the history again, so it takes at most this part of a mission's tokens."""
_WITHHELD = "[A guardrail withholds this.]"


class HistoryLoader:
    """Reads the earlier tasks of a conversation, for one run of one task."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._turns = TurnReader(deployment)
        self.prompts = PromptMemory()

    async def find(self, task: Task, agent: Agent) -> e.HistoryRecalled | e.TaskQueued:
        """Return the event that names the earlier tasks, or one that queues the task behind an unfinished mission."""
        self._turns.look_again()
        if parent := task.id.parent:
            above = await self._turns.task(task.id.relative(parent))
            before = (above and above.recalled) or e.HistoryRecalled()
            handed_to = before.handed_to[1:] if above and above.steps == 0 else ()
            turn = await self._turns.latest(task.id.user, task.id.mission, parent)
            found = replace(before, tasks=(*before.tasks, *_noted(filter(None, [turn]))), handed_to=handed_to)
            found = replace(found, content=replace(found.content, files=()))  # They come with its assignment.
        elif isinstance(found := await self._earlier_missions(task, agent), e.TaskQueued):
            return found
        if agent.model is None:
            files = found.content.files
            return e.HistoryRecalled(untrusted=found.untrusted and bool(files), content=Replacements(files=files))
        texts = await self._screened(task, agent, found)
        return replace(found, content=replace(found.content, texts=texts), withheld=_WITHHELD in texts.values())

    async def messages(self, id: TaskId, recalled: e.HistoryRecalled) -> list[Message]:
        """Return the messages of the recalled tasks, as a prompt holds them."""
        self._turns.look_again()
        messages: list[Message] = []
        for each in recalled.tasks:
            told = await self._turns.told(id.user, each)
            if texts := recalled.content.texts:
                told = [_replaced(key, message, texts) for key, message in _keyed(each, told).items()]
            messages += within(told, each.tokens) if each.cut else told
        return messages

    async def _earlier_missions(self, task: Task, agent: Agent) -> e.HistoryRecalled | e.TaskQueued:
        conversation, room = task.start.conversation, task.limits.tokens // _SHARE
        tasks, untrusted, handed_to, is_settled = list[Recalled](), set[str](), None, False
        conversations, places = Conversations(self._deployment.streams), list[Place]()
        files = list[FileRef]()
        async for place in conversations.before(task.id, task.agent, conversation):
            places.append(place)
            recalls = len(places) <= KEPT
            if is_settled and not recalls:
                continue
            root = await self._turns.latest(task.id.user, place.mission)
            may_come = root is None and not is_settled and time.time() < place.since + ARRIVAL_SECONDS
            if may_come and not await self._deployment.journal.tombstone(TaskId(task.id.user, place.mission)):
                return e.TaskQueued(place.mission, time.time_ns() // 1000 + 10**6)
            if root is None or (root.agent, root.conversation) != (task.agent, conversation):
                continue
            if not (root.has_ended or is_settled):
                # The other's end resumes it. Looking again, ever more rarely, covers one that is erased or damaged.
                now = time.time_ns() // 1000
                return e.TaskQueued(place.mission, now + max(now - task.started_at, 60 * 10**6))
            is_settled |= root.has_begun
            if not root.has_begun or not recalls:
                continue
            chain = await self._handed_down(task.id.user, root) if root.successor else [root]
            handed_to = tuple(each.agent for each in chain[1:]) if handed_to is None else handed_to
            tasks[:0] = _noted(chain)
            # A task that hands off at once has nothing to tell, and its successor has its files.
            files[:0] = [file for each in chain for file in each.files]
            untrusted.update(place.mission for each in chain if each.untrusted)
        # Only now is it certain that none of them still waits in the queue.
        await conversations.forget(task.id.user, task.agent, conversation, places[KEPT:])
        left_out = places[KEPT].mission if len(places) > KEPT else ""
        found = fitted_in_stages(e.HistoryRecalled(tuple(tasks), handed_to or (), left_out=left_out), room)
        kept = latest_of(files)
        missions = {each.mission for each in found.tasks} | {file.from_mission for file in kept}
        return replace(found, untrusted=bool(missions & untrusted), content=Replacements(files=kept))

    async def _handed_down(self, user: str, root: Turn) -> list[Turn]:
        chain = [root]
        while (child := chain[-1].successor) and (found := await self._turns.latest(user, root.whole.mission, child)):
            chain.append(found)
        return chain

    async def _screened(self, task: Task, agent: Agent, found: e.HistoryRecalled) -> dict[str, str]:
        """Return replacements for the texts that this agent's guardrails change or withhold.

        They may be stricter than those that the texts once passed. They see each text whole, since a cut could hide
        what they look for.
        """
        texts = dict(found.content.texts)
        for each in found.tasks if "before_model" in agent.phases else ():
            changed: dict[str, str] = {}
            for key, message in _keyed(each, await self._turns.told(task.id.user, each)).items():
                told = _replaced(key, message, texts)
                if (passed := await _passed(task, agent, told.text)) != told.text:
                    changed[key] = passed
                for n, call in enumerate(told.calls):
                    if (passed := await _passed(task, agent, call.arguments)) != call.arguments:
                        texts[f"{key} {n}"] = _as_arguments(passed)
            # No more is stored than a prompt can hold.
            texts |= zip(changed, shared([*changed.values()], each.tokens), strict=True) if each.cut else changed
        return texts


def _noted(chain: Iterable[Turn]) -> list[Recalled]:
    return [each.whole for each in chain if each.told]


def _keyed(recalled: Recalled, told: Iterable[Message]) -> dict[str, Message]:
    return {f"{recalled.mission} {recalled.task} {n}": message for n, message in enumerate(told)}


async def _passed(task: Task, agent: Agent, text: str) -> str:
    screening = await screen(agent.guards, check_of(task, "before_model", 1, text))
    return _WITHHELD if screening.blocked or screening.asked else screening.text


def _replaced(key: str, message: Message, texts: Mapping[str, str]) -> Message:
    calls = (replace(call, arguments=texts.get(f"{key} {n}", call.arguments)) for n, call in enumerate(message.calls))
    return replace(message, text=texts.get(key, message.text), calls=tuple(calls))


def _as_arguments(text: str) -> str:
    """Return the text if it is a JSON object, or else `{}`. Providers need one, and a redaction may have broken it."""
    try:
        json.decode(text, type=dict)
    except (MsgspecError, RecursionError):
        return "{}"
    return text
