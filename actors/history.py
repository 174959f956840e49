"""Loads what a follow-up, or a task that took a conversation over, knows of the tasks before it.

A task records only which tasks those are. Their words stay under their own missions' keys, and are erased with them.
"""

import time
from collections.abc import Iterable, Mapping
from itertools import pairwise

from msgspec import MsgspecError, json
from msgspec.structs import replace

from ..base.json import Json
from ..broker.deployment import Deployment
from ..broker.stores.conversations import ARRIVAL_SECONDS, KEPT, Conversations, Place
from ..events import types as e
from ..events.content import Replacements
from ..events.ids import TaskId
from ..events.reading import REFUSED
from ..events.task import Task
from ..events.values import PDF, FileRef, Message, Recalled
from ..tools.guardrail import screen
from .decisions.context import Agent
from .decisions.guardrails import check_of
from .decisions.handoff import may_follow, way_after, way_on
from .decisions.prompt import PromptMemory
from .decisions.shortening import fitted_in_stages, shared, within, without
from .earlier_files import latest_of
from .turns import Turn, TurnReader

_SHARE = 4
"""Every model call pays for the history again, so it takes at most this part of a mission's tokens."""
_WITHHELD = "[A guardrail withholds this.]"
_UNSHOWN = {"pdfs": "guardrails have to see its text first", "all": REFUSED}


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
            way, handed_to = way_on(above, task.agent)
            turn = await self._turns.latest(task.id.user, task.id.mission, parent)
            found = replace(before, tasks=(*before.tasks, *_noted(filter(None, [turn]))), handed_to=handed_to, way=way)
            found = replace(found, content=replace(found.content, files=(), state={}))  # Its assignment has them.
        elif isinstance(found := await self._earlier_missions(task, agent), e.TaskQueued):
            return found
        if agent.model is None:
            kept = replace(found.content, texts={})
            return e.HistoryRecalled(untrusted=found.untrusted and bool(kept.files), content=kept)
        texts = await self._screened(task, agent, found)
        if await self._holds_unscreened_pdf(task, agent, found):
            found = replace(found, unshown=found.unshown or "pdfs")
        return replace(found, content=replace(found.content, texts=texts), withheld=_WITHHELD in texts.values())

    async def messages(self, id: TaskId, recalled: e.HistoryRecalled) -> list[Message]:
        """Return the messages of the recalled tasks, as a prompt holds them."""
        self._turns.look_again()
        messages: list[Message] = []
        for each in recalled.tasks:
            told = await self._turns.told(id.user, each)
            if texts := recalled.content.texts:
                told = [_replaced(key, message, texts) for key, message in _keyed(each, told).items()]
            if any(message.attachments for message in told):
                told = [_attached(message, each.mission, recalled) for message in told]
            messages += within(told, each.tokens) if each.cut else told
        return messages

    async def _holds_unscreened_pdf(self, task: Task, agent: Agent, found: e.HistoryRecalled) -> bool:
        """Whether a PDF would pass this agent's guardrails, which may be stricter than those that once saw its text."""
        for each in found.tasks if "before_model" in agent.phases else ():
            told = await self._turns.told(task.id.user, each)
            if any(file.media_type == PDF for message in told for file in message.attachments):
                return True
        return False

    async def _earlier_missions(self, task: Task, agent: Agent) -> e.HistoryRecalled | e.TaskQueued:
        conversation, room = task.start.conversation, task.limits.tokens // _SHARE
        tasks, untrusted, last, is_settled = list[Recalled](), set[str](), None, False
        conversations, places = Conversations(self._deployment.streams), list[Place]()
        files = list[FileRef]()
        state: Json = {}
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
            if root.has_begun and not is_settled:
                state = (await self._handed_down(task.id.user, root))[-1].tool_state
            is_settled |= root.has_begun
            if not root.has_begun or not recalls:
                continue
            chain = await self._handed_down(task.id.user, root) if root.successor else [root]
            last = last or chain
            tasks[:0] = _noted(chain)
            # A task that hands off at once has nothing to tell, and its successor has its files.
            files[:0] = [file for each in chain for file in each.files]
            untrusted.update(place.mission for each in chain if each.untrusted)
        # Only now is it certain that none of them still waits in the queue.
        await conversations.forget(task.id.user, task.agent, conversation, places[KEPT:])
        left_out = places[KEPT].mission if len(places) > KEPT else ""
        way, handed_to = await self._way_to_current(task, last or [])
        found = fitted_in_stages(e.HistoryRecalled(tuple(tasks), handed_to, left_out=left_out, way=way), room)
        kept = latest_of(files)
        missions = {each.mission for each in found.tasks} | {file.from_mission for file in kept}
        return replace(found, untrusted=bool(missions & untrusted), content=Replacements(state=state, files=kept))

    async def _way_to_current(self, task: Task, last: list[Turn]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return `way` and `handed_to`. They end early where the next handoff is no longer possible."""
        way, stops = way_after([(each.agent, each.passage) for each in last])
        cards = [await self._deployment.directory.card(name) for name in way] if way[1:] else []
        for at, (card, following) in enumerate(pairwise(cards), 1):
            if not (card and following and may_follow(card, following, task.start.content.inputs)):
                way = way[:at]
                break
            if following.name in card.checked_handoffs:
                stops += (card.name,)
        return way, (*(name for name in way[:-1] if name in stops), *way[-1:])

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


def _attached(message: Message, mission: str, recalled: e.HistoryRecalled) -> Message:
    """Return a message of an earlier mission with the attachments that it keeps, each naming whose blob it is."""
    if unshown := recalled.unshown:
        message = without(message, lambda each: unshown == "all" or each.media_type == PDF, _UNSHOWN[unshown])
    attachments = tuple(replace(each, mission=each.mission or mission) for each in message.attachments)
    return replace(message, attachments=attachments)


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
