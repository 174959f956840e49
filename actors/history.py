"""Loads what a follow-up, or a task that took a conversation over, knows of the tasks before it.

A task records only which tasks those are. Their words stay under their own missions' keys, and are erased with them.
"""

import time
from collections.abc import Iterable, Mapping

from msgspec import MsgspecError, Struct, json
from msgspec.structs import replace

from ..base.errors import DamagedError, RemovedError
from ..broker.deployment import Deployment
from ..broker.stores.conversations import ARRIVAL_SECONDS, KEPT, Conversations, Place
from ..broker.stores.journal import replay
from ..events import types as e
from ..events.content import Replacements
from ..events.ids import TaskId
from ..events.task import Task
from ..events.values import Message, Recalled
from ..tools.guardrail import screen
from .decisions.context import Agent
from .decisions.guardrails import check_of
from .decisions.prompt import retold
from .decisions.shortening import fitted, shared, tokens_of, within

_SHARE = 4
"""Every model call pays for the history again, so it takes at most this part of a mission's tokens."""
_WITHHELD = "[A guardrail withholds this.]"


class _Read(Struct, frozen=True):
    task: Task
    position: int


class HistoryLoader:
    """Reads the earlier tasks of a conversation, and caches them for one run of one task."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._told: dict[tuple[str, str, int], tuple[Message, ...]] = {}
        """Each task in full, by mission, task and position."""

    async def find(self, task: Task, agent: Agent) -> e.HistoryRecalled | e.TaskQueued:
        """Return the event that names the earlier tasks, or one that queues the task behind an unfinished mission."""
        if parent := task.id.parent:
            above = await self._read(task.id.relative(parent))
            before = (above and above.task.recalled) or e.HistoryRecalled()
            handed_to = before.handed_to[1:] if above and above.task.steps == 0 else ()
            found = replace(before, tasks=(*before.tasks, *self._noted(filter(None, [above]))), handed_to=handed_to)
        elif isinstance(found := await self._earlier_missions(task, agent), e.TaskQueued):
            return found
        if agent.model is None:
            return e.HistoryRecalled()
        texts = await self._screened(task, agent, found)
        return replace(found, content=Replacements(texts), withheld=_WITHHELD in texts.values())

    async def messages(self, id: TaskId, recalled: e.HistoryRecalled) -> list[Message]:
        """Return the messages of the recalled tasks, as a prompt holds them."""
        messages: list[Message] = []
        for each in recalled.tasks:
            told = [_replaced(key, m, recalled.content.texts) for key, m in (await self._keyed(id, each)).items()]
            messages += within(told, each.tokens) if each.cut else told
        return messages

    async def _earlier_missions(self, task: Task, agent: Agent) -> e.HistoryRecalled | e.TaskQueued:
        conversation, room = task.start.conversation, task.limits.tokens // _SHARE
        tasks, untrusted, handed_to, is_settled = list[Recalled](), set[str](), None, False
        conversations, places = Conversations(self._deployment.streams), list[Place]()
        async for place in conversations.before(task.id, task.agent, conversation):
            places.append(place)
            recalls = agent.model is not None and len(places) <= KEPT
            if is_settled and not recalls:
                continue
            root = await self._read(id := TaskId(task.id.user, place.mission))
            may_come = root is None and not is_settled and time.time() < place.since + ARRIVAL_SECONDS
            if may_come and not await self._deployment.journal.tombstone(id):
                return e.TaskQueued(place.mission, time.time_ns() // 1000 + 10**6)
            if root is None or (root.task.agent, root.task.start.conversation) != (task.agent, conversation):
                continue
            if not (root.task.end or is_settled):
                # The other's end resumes it. Looking again, ever more rarely, covers one that is erased or damaged.
                now = time.time_ns() // 1000
                return e.TaskQueued(place.mission, now + max(now - task.started_at, 60 * 10**6))
            is_settled |= root.task.recalled is not None
            if root.task.recalled is None or not recalls:
                continue
            chain = await self._handed_down(root)
            handed_to = tuple(each.task.agent for each in chain[1:]) if handed_to is None else handed_to
            tasks[:0] = self._noted(chain)
            untrusted |= {place.mission for each in chain if each.task.untrusted}
        # Only now is it certain that none of them still waits in the queue.
        await conversations.forget(task.id.user, task.agent, conversation, places[KEPT:])
        left_out = places[KEPT].mission if len(places) > KEPT else ""
        found = fitted(e.HistoryRecalled(tuple(tasks), handed_to or (), left_out=left_out), room)
        return replace(found, untrusted=any(each.mission in untrusted for each in found.tasks))

    async def _handed_down(self, root: _Read) -> list[_Read]:
        chain = [root]
        while (child := chain[-1].task.successor) and (found := await self._read(root.task.id.relative(child))):
            chain.append(found)
        return chain

    def _noted(self, chain: Iterable[_Read]) -> list[Recalled]:
        noted: list[Recalled] = []
        for each in chain:
            if told := retold(each.task):
                place = (each.task.id.mission, each.task.id.task, each.position)
                noted.append(Recalled(*place, tokens_of(told)))
                self._told[place] = told
        return noted

    async def _keyed(self, id: TaskId, recalled: Recalled) -> dict[str, Message]:
        mission, task, position = place = (recalled.mission, recalled.task, recalled.position)
        if await self._deployment.keys.for_mission(id.user, mission) is None:
            self._told[place] = ()
        elif place not in self._told:
            found = await self._read(TaskId(id.user, mission, task), position)
            self._told[place] = retold(found.task, brief=recalled.brief) if found else ()
        return {f"{mission} {task} {n}": message for n, message in enumerate(self._told[place])}

    async def _screened(self, task: Task, agent: Agent, found: e.HistoryRecalled) -> dict[str, str]:
        """Return replacements for the texts that this agent's guardrails change or withhold.

        They may be stricter than those that the texts once passed. They see each text whole, since a cut could hide
        what they look for.
        """
        texts = dict(found.content.texts)
        for each in found.tasks if "before_model" in agent.phases else ():
            changed: dict[str, str] = {}
            for key, message in (await self._keyed(task.id, each)).items():
                told = _replaced(key, message, texts)
                if (passed := await _passed(task, agent, told.text)) != told.text:
                    changed[key] = passed
                for n, call in enumerate(told.calls):
                    if (passed := await _passed(task, agent, call.arguments)) != call.arguments:
                        texts[f"{key} {n}"] = _as_arguments(passed)
            # No more is stored than a prompt can hold.
            texts |= zip(changed, shared([*changed.values()], each.tokens), strict=True) if each.cut else changed
        return texts

    async def _read(self, id: TaskId, position: int | None = None) -> _Read | None:
        """Load a task up to a position. None if it is missing, erased or damaged."""
        try:
            key = await self._deployment.keys.for_mission(id.user, id.mission)
            entries = (await self._deployment.journal.read(id, key))[:position] if key else []
        except (RemovedError, DamagedError):
            return None
        return _Read(task, len(entries)) if (task := replay(id, None, entries)) else None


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
