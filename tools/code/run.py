"""What an agent's code calls the model and its tools through."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from msgspec import MsgspecError, json

from ...base.json import Json
from ...events.content import Outcome
from ...events.values import Message, ToolCall, ToolSpec, Usage
from ..context import ToolContext, valid_unicode
from ..output import to_output
from ..threads import run_guarded
from .exchange import RecordedCall, Replied, RunStart, WantedCall
from .operations import Operations, running_tool
from .prompts import PromptWriter
from .tracking import Tracker

T = TypeVar("T")

_MUST_CALL = "Reply with a call of one of your tools, and not with text."

active_run: "ContextVar[Run | None]" = ContextVar("active_run", default=None)
approved_inline: ContextVar[bool] = ContextVar("approved_inline", default=False)


def current_run() -> "Run | None":
    """Return the run that this code is part of, or None outside a code agent."""
    return active_run.get()


@dataclass(frozen=True)
class ModelReply:
    """What the model said."""

    text: str
    calls: tuple[ToolCall, ...]
    """Each has an `id`, a `name`, and `arguments` as text. None runs unless the code passes it to `Run.call`."""
    usage: Usage
    finish: str
    """One of "stop", "tool_calls", "length" and "refusal"."""
    message: Message
    """The reply as a message for the next prompt."""


@dataclass(frozen=True)
class CallOutcome:
    """What came of a call. A denial, a rejection and an exception are outcomes too."""

    ok: bool
    outcome: Outcome
    value: Any
    """What the tool returned, as JSON has it. None unless it is `ok`."""
    text: str
    """What a model should be told: the result or why there is none, after any note of the person who approved it."""
    arguments: Json | None
    """As they ran, which a person or a guardrail may have changed. None if they are no JSON object."""
    message: Message
    """`text` as a message for the next prompt, for a call that the model asked for."""
    note: str = ""
    """The start of `text` that tells what the person who approved it changed or said."""
    extra: Any = None
    """That of a `DetailedResult`."""


@dataclass(frozen=True)
class DetailedResult:
    """What an adapter's function returns where a value alone does not say enough."""

    value: Any
    extra: Any = None
    """JSON that is recorded with the result, and that no model or guardrail sees."""
    failed: bool = False
    """Then `value` is the text of the error."""
    untrusted: bool = False


class Run:
    """One task of a code agent. Each model request and each call made through it is governed and recorded.

    After a crash or a wait, the code runs again from the top and is handed what was recorded. So it must ask for the
    same things, given the same results, and have its effects only in tools.

    Example:
        ```python
        async def agent(run: Run) -> str:
            order = await run.call("find_order", {"id": run.inputs["order"]})
            reply = await run.model(f"Write a status note for this order: {order.text}")
            return reply.text
        ```
    """

    def __init__(
        self, start: RunStart, context: ToolContext, operations: Operations, prompts: PromptWriter, tracker: Tracker
    ) -> None:
        self._context, self._operations, self._prompts, self._tracker = context, operations, prompts, tracker
        self._subagents = start.subagents
        self.objective: str = start.objective
        self.inputs: Any = context.inputs
        self.skill: str = start.skill
        self.opening: Message = start.opening
        """The first message that an ordinary agent would get: the objective with its context, inputs and files."""
        self.history: tuple[Message, ...] = tuple(start.history)
        """The earlier turns of the conversation."""
        self.instructions: str = start.instructions
        self.tools: tuple[ToolSpec, ...] = tuple(start.tools)
        """Remit's tools that the agent's table allows, with `delegate` and `handoff` if it has those."""
        self.deps: Any = None
        """What the table's `deps` made. It is tracked."""

    @property
    def context(self) -> ToolContext:
        """Whom the task is for. Within a tool, it has that call's `idempotency_key` and `traceparent`."""
        if (inside := running_tool.get()) is None:
            return self._context
        call = inside[1]
        return dataclasses.replace(self._context, idempotency_key=call.idempotency_key, traceparent=call.traceparent)

    @property
    def is_approved(self) -> bool:
        """Within a tool, whether a person approved this call."""
        return inside[1].was_approved if (inside := running_tool.get()) else approved_inline.get()

    async def model(
        self,
        messages: str | Iterable[Message | str],
        *,
        system: str | None = None,
        tools: Sequence[ToolSpec] = (),
        output_schema: Json | None = None,
        must_call: bool = False,
    ) -> ModelReply:
        """Ask the table's model. If it gives no reply, or the budget has no room, the task fails or waits.

        Args:
            messages: A text stands for a user's message.
            system: By default the table's instructions.
            tools: Those to offer.
            output_schema: A JSON Schema for the reply's text. The code checks whether it fits.
            must_call: Whether to tell the model that only a call will do.
        """
        given = [messages] if isinstance(messages, str) else messages
        listed = [Message("user", valid_unicode(each)) if isinstance(each, str) else each for each in given]
        if not listed or {*map(type, listed)} != {Message}:
            raise TypeError("a prompt is a text, or a list of texts and remit.Message that is not empty")
        if not all(isinstance(each, ToolSpec) for each in tools):
            raise TypeError("each of `tools` is a remit.ToolSpec")
        system = self.instructions if system is None else valid_unicode(system)
        system = f"{system}\n\n{_MUST_CALL}".strip() if must_call else system
        try:
            draft = self._prompts.draft(listed, system, tuple(tools), output_schema)
        except ValueError as error:
            self.refuse(str(error))
        found: Replied = await self._operations.perform(draft)
        return ModelReply(found.reply.text, found.reply.calls, found.usage, found.finish, message_of(found))

    async def call(
        self,
        tool: str | ToolCall,
        arguments: Json | str | None = None,
        *,
        function: Callable[..., Any] | None = None,
        needs_approval: bool = False,
        inline: bool = False,
    ) -> CallOutcome:
        """Call a tool under the table's rule for it. Calls that are awaited together run in parallel, as one step.

        Args:
            tool: A name, or one of a reply's calls.
            arguments: A JSON object or its text. By default, those of the reply's call.
            function: The code's own tool, plain or async. It gets the final arguments by name, once the call is allowed
                and on record. Without it, the tool is one of `tools`.
            needs_approval: Whether a person must approve, even if the rule says "auto".
            inline: Whether the function is part of the agent, as if the table listed it under `subagents`: it runs
                again in each run, and may itself ask the model and call tools. Its exceptions are raised.
        """
        asked = tool if isinstance(tool, ToolCall) else ToolCall("", tool, "{}")
        if not isinstance(asked.name, str):
            raise TypeError(f"a tool is named by a text, not by a {type(tool).__name__}; pass a function as function=")
        text = asked.arguments if arguments is None else to_output(arguments).text
        is_inline = function is not None and (inline or asked.name in self._subagents)
        wanted = WantedCall(asked.name, text, asked.id, function is not None, is_inline, needs_approval)
        found = _outcome(await self._operations.perform(wanted, function), asked)
        return await _inline(function, found, asked) if function and is_inline and found[0].ok else found[0]

    async def ask(self, question: str, choices: Sequence[str] = ()) -> str:
        """Ask the user, and return the answer. With `choices`, it is one of them."""
        if not question.strip() or isinstance(choices, str):
            raise ValueError("a question needs a text, and its choices are a list of texts")
        arguments = json.encode({"question": valid_unicode(question)}).decode()
        found: RecordedCall = await self._operations.perform(WantedCall("ask", arguments, choices=(*choices,)))
        return found.text

    def track(self, value: T) -> T:
        """Record what the code's own tools change in this object, and restore it in later runs. Returns the object."""
        if value is not None and not any(each is value for each in self._tracker.roots):
            self._tracker.roots.append(value)
        return value

    def refuse(self, what: str) -> NoReturn:
        """Fail the task as `ungoverned`, even if the exception that this raises is caught."""
        self._operations.refuse(what)


def message_of(replied: Replied) -> Message:
    return Message("assistant", replied.reply.text, replied.reply.calls, replied.reply.extra)


def _outcome(call: RecordedCall, asked: ToolCall) -> tuple[CallOutcome, bool]:
    """Return a call's outcome, and whether a person approved it."""
    assert call.outcome is not None
    memo, value = call.memo, call.text.removeprefix(call.note) if call.outcome == "ok" else None
    if value is not None and not (memo and memo.is_text):
        value = _parsed(value, value)
    arguments = _parsed(call.arguments or "{}", None) if call.final is None else call.final
    arguments = arguments if isinstance(arguments, dict) else None
    message = Message("tool", call.text, call_id=asked.id, tool=asked.name, is_error=not call.took_effect)
    # What a guardrail withholds must not reach the code this way.
    extra = memo.extra if memo and call.outcome in ("ok", "error") else None
    found = CallOutcome(call.took_effect, call.outcome, value, call.text, arguments, message, call.note, extra)
    return found, call.was_approved


async def _inline(function: Callable[..., Any], allowed: tuple[CallOutcome, bool], asked: ToolCall) -> CallOutcome:
    outcome, reset = allowed[0], approved_inline.set(allowed[1])
    arguments = outcome.arguments or {}
    try:
        if inspect.iscoroutinefunction(function):
            returned = await function(**arguments)
        else:
            returned = await run_guarded(lambda: function(**arguments), False, lambda result: result)
    finally:
        approved_inline.reset(reset)
    result = returned if isinstance(returned, DetailedResult) else DetailedResult(returned)
    text = outcome.note + to_output(result.value).text
    message = Message("tool", text, call_id=asked.id, tool=asked.name, is_error=result.failed)
    ending = {"ok": False, "outcome": "error", "value": None} if result.failed else {"value": result.value}
    return dataclasses.replace(outcome, text=text, message=message, extra=result.extra, **ending)


def _parsed(text: str, otherwise: Any) -> Any:
    try:
        return json.decode(text)
    except (MsgspecError, RecursionError):
        return otherwise
