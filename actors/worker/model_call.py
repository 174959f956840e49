"""One model call whose request is on record."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog
from msgspec.structs import replace

from ...base.customers import service_of
from ...broker.deployment import Deployment
from ...broker.stores.quotas import ExceededError
from ...events import types as e
from ...events.change import Change
from ...events.policy.rights import User
from ...events.task import Task
from ...events.values import Message
from ...llm.model import AttachmentRefusedError, Completion, ModelError
from ..decisions.agent_loop import lowered_output_limit, take_failure, take_refusal, take_reply
from ..decisions.context import Agent, DecisionContext
from ..decisions.outcomes import lose_request
from ..decisions.prompt import PromptMemory, build_prompt, steps_of
from ..messaging.live import LivePublisher
from .reading.attachments import with_data

log = structlog.get_logger()

_DAY_SECONDS = 86_400


class _MayNotAskError(Exception):
    pass


class ModelCall:
    """Sends one step's prompt to the model, and records the reply or the failure.

    A model retries by itself. Each attempt that broke off in mid-reply is billed, so it takes a reservation.
    """

    def __init__(
        self, live: LivePublisher, deployment: Deployment, agent: Agent, task: Task, request: e.ModelRequested
    ) -> None:
        self._live, self._agent, self._task, self._request = live, agent, task, request
        self._deployment, self._quotas = deployment, deployment.quotas
        self._attached: list[str] = []
        self._lost = 0
        self._outcome: Completion | ModelError | None = None
        self._taken: dict[str, list[int]] = {}
        """The slots of this call's reservations, in each daily ledger."""

    async def run(
        self,
        user: User | None,
        earlier: list[Message],
        memory: PromptMemory,
        still_holds: Callable[[], Awaitable[bool]],
    ) -> None:
        async def gate() -> None:
            await self._take_daily("agent", agent.name, agent.definition.daily_tokens)
            await self._take_daily("user", self._task.id.user, user.daily_tokens if user else None)
            if service := service_of(self._task.id.user):
                await self._take_daily("user", service, user.service_daily_tokens if user else None)
            # The only check of the lease for a model call. The model awaits it directly before each attempt, so it
            # follows all that can take long: the ledgers' writes, opening the client, and the wait before a retry.
            if not await still_holds():
                raise _MayNotAskError

        agent, request = self._agent, self._request
        assert agent.model is not None
        try:
            prompt = build_prompt(self._task, agent.definition, earlier, memory)
            prompt = replace(prompt, max_output_tokens=lowered_output_limit(self._task, agent))
            if self._task.files or earlier:
                self._attached = [each.name for message in prompt.messages for each in message.attachments]
            if self._attached:
                prompt = await with_data(self._deployment, self._task.id, prompt)
            self._outcome = await agent.model.complete(prompt, self._number(), self._on_text, gate)
        except ModelError as error:
            log.warning("the model gave no reply", code=error.code)
            self._outcome = error
        except _MayNotAskError:
            pass
        used = self._lost * request.reserved
        used += self._outcome.usage.tokens if isinstance(self._outcome, Completion) else 0
        if self._taken:
            # A runner that has lost its lease cancels this call, and the ledgers must be corrected all the same.
            await asyncio.shield(self._correct_daily(used))

    def _number(self) -> int:
        """Which of the task's replies this is to be. An agent's code also makes steps without one."""
        task = self._task
        return 1 + sum(step.prompt is not None for step in steps_of(task)) if task.by_code else self._request.step

    def record(self, change: Change, context: DecisionContext) -> None:
        outcome = self._outcome
        for lost in range(1, self._lost + 1):
            lose_request(change, "model_interrupted")
            if outcome is None and lost == self._lost:
                return
            change.add(self._request)
        if isinstance(outcome, AttachmentRefusedError) and self._attached:
            take_refusal(change, self._agent, outcome, dict.fromkeys(self._attached))
        elif isinstance(outcome, ModelError):
            take_failure(change, self._agent, outcome)
        elif outcome:
            take_reply(change, context, outcome)

    async def _take_daily(self, kind: str, name: str, limit: int | None) -> None:
        """Reserve for the next attempt, unless the last reservation is still unused."""
        ledger = f"{kind}.{name}"
        if limit is None or len(self._taken.get(ledger, ())) > self._lost:
            return
        needed = self._request.reserved
        try:
            slot = await self._quotas.take(ledger, needed, limit, _DAY_SECONDS)
        except ExceededError as exceeded:
            used = f"the {kind} {name} has used {exceeded.used} of its daily_tokens of {limit} in the last 24 hours"
            raise ModelError("daily_budget", f"{used}, and the next model call needs up to {needed}") from None
        self._taken.setdefault(ledger, []).append(slot)

    async def _correct_daily(self, used: int) -> None:
        for name, slots in self._taken.items():
            await self._quotas.correct(name, slots[-1], used - len(slots) * self._request.reserved)

    def _on_text(self, text: str, /, *, restart: bool = False) -> None:
        task, request = self._task, self._request
        # Text that a guardrail has yet to see must reach nobody.
        if (text or restart) and "after_model" not in self._agent.phases:
            self._live.text(task, request.step, text, restart=restart)
        if restart:
            self._lost += 1
            if not task.affords(self._lost * request.reserved, self._lost * request.cost):
                raise _MayNotAskError
