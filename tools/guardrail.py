"""The `@guardrail` decorator, and a guardrail as the runtime uses it."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, get_args, get_type_hints

from ..base.errors import RemitError, suggestion
from ..base.json import Json, parse_json
from ..base.stacks import facts_of
from ..base.text import quoted
from ..base.validation import Field, Location, MismatchError, build, conform_fields
from ..events.values import Action, Phase
from .context import valid_unicode
from .threads import run_in_thread

F = TypeVar("F", bound=Callable[..., Any])

TIMEOUT_SECONDS = 30
_REASON_CHARS = 1000
_PHASES_ATTRIBUTE = "__remit_guardrail__"


@dataclass(frozen=True, kw_only=True, slots=True)
class Check:
    """The text that a guardrail is asked about, and where it comes from.

    Every field has a default, so a unit test can pass `Check(tool="send_mail", arguments={"to": "a@b.c"})`.
    """

    phase: Phase = "before_model"
    """When the check is made: "before_model", "after_model", "before_tool" or "after_tool"."""
    text: str = ""
    """What is about to enter the prompt, the model's reply, the call's arguments as JSON, or the tool's result."""
    tool: str = ""
    """The tool of the call that the text belongs to, if any."""
    arguments: Json | None = None
    """The call's arguments, in "before_tool" and "after_tool". Otherwise None."""
    file: str = ""
    """The name of the file whose content is checked, if it is a file's."""
    number: int = 0
    """The call's place in its step, from 1."""
    repeats: int = 0
    """How many earlier calls in the task's history had this tool and these arguments. Set before a tool only."""
    user: str = "me"
    """The id of the user that the agent acts for."""
    mission: str = ""
    """The mission's id."""
    task: str = ""
    """The task's id."""
    agent: str = ""
    """The name of the agent whose guardrail this is."""
    step: int = 1
    """The task's step, from 1."""
    private: Mapping[str, Any] = field(default_factory=dict[str, Any], repr=False)
    """The mission's private context, as tools have it."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a guardrail rules. Make one with `warn`, `redact`, `ask` or `block`; to pass, return None instead.

    The reason is logged and the model may be told it, so it should not quote what is held back.
    """

    action: Action
    """What happens to the checked text."""
    reason: str = ""
    """Why, for people and the model. Only the first 1,000 characters are kept."""
    text: str = ""
    """For a redaction, what replaces the checked text."""

    @classmethod
    def warn(cls, reason: str) -> "Verdict":
        """Let the text go on, and record `reason` in the mission's log."""
        return cls("warn", reason)

    @classmethod
    def redact(cls, text: str, reason: str = "") -> "Verdict":
        """Let `text` go on in place of the checked text.

        In "before_tool" it must be a JSON object that still fits the tool's parameters.
        """
        return cls("redact", reason, text)

    @classmethod
    def ask(cls, reason: str) -> "Verdict":
        """Make the task wait until an approver allows or refuses the text."""
        return cls("ask", reason)

    @classmethod
    def block(cls, reason: str) -> "Verdict":
        """Stop the text.

        Before or after a model, the task fails. Before a tool the call does not run, and after one its result is
        withheld; in both cases the model is told why.
        """
        return cls("block", reason)


PASS = Verdict("pass")
CRASHED = Verdict.block("it ends the process that runs it")


def guardrail(*phases: Phase) -> Callable[[F], F]:
    """Make a function a guardrail, which checks text on its way into or out of a model or a tool.

    The function, plain or async, takes a `Check` and returns a `Verdict`, or None to pass. Its other parameters are
    options, which remit.toml sets. Put it in a tool file, and list its name in an agent's `guardrails`.

    It blocks if it raises, returns anything else, or takes more than 30 seconds. It may see one text twice, after a
    crash or an approval, so it should have no side effects.

    Example:
        ```python
        @guardrail("before_tool")
        def own_domain(check: Check, domain: str = "example.org") -> Verdict | None:
            if check.tool == "send_mail" and not check.arguments["to"].endswith(f"@{domain}"):
                return Verdict.ask("the mail leaves the company")
            return None
        ```

    Args:
        *phases: When it runs: one or more of "before_model", "after_model", "before_tool" and "after_tool".
    """
    if not phases or callable(phases[0]):
        raise TypeError('@guardrail needs its phases, as in @guardrail("before_tool")')
    for phase in phases:
        if phase not in get_args(Phase):
            raise ValueError(f"@guardrail has no phase {quoted(phase)}; {suggestion(str(phase), get_args(Phase))}")

    def mark(function: F) -> F:
        if not (parameters := list(inspect.signature(function).parameters)):
            raise TypeError("a guardrail takes the Check as its first parameter")
        if "phases" in parameters[1:]:
            raise TypeError("'phases' is an option of every guardrail, so give this parameter another name")
        setattr(function, _PHASES_ATTRIBUTE, frozenset(phases))
        return function

    return mark


def is_guardrail(candidate: object) -> bool:
    return isinstance(inspect.getattr_static(candidate, _PHASES_ATTRIBUTE, None), frozenset)


class Guard:
    """A guardrail with one agent's options. Raises MismatchError for options that do not fit."""

    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any], location: Location = ()) -> None:
        self.name: str = function.__name__
        self.phases: frozenset[Phase] = getattr(function, _PHASES_ATTRIBUTE)
        hints = get_type_hints(function, include_extras=True)
        fields = {
            parameter.name: Field(hints.get(parameter.name, Any), parameter.default is parameter.empty)
            for parameter in list(inspect.signature(function).parameters.values())[1:]
        }
        fields["phases"] = Field(tuple[Phase, ...], False)
        self.options = conform_fields(options, fields, location, noun="option")
        self.values = {name: build(value, fields[name].annotation) for name, value in self.options.items()}
        chosen = frozenset(self.values.pop("phases", self.phases))
        if not chosen or not chosen <= self.phases:
            raise MismatchError((*location, "phases"), f"choose one or more of {', '.join(sorted(self.phases))}")
        self.phases = chosen
        self.function = function

    async def run(self, check: Check) -> Verdict:
        """Run the guardrail within its timeout. Whatever goes wrong in it gives a verdict that blocks."""
        running = asyncio.create_task(self._verdict_or_block(check))
        try:
            done, _ = await asyncio.wait([running], timeout=TIMEOUT_SECONDS)
        finally:
            running.cancel()
        if not done or running.cancelled():
            return Verdict.block(f"it gave no verdict within {TIMEOUT_SECONDS} seconds")
        return running.result()

    async def _verdict_or_block(self, check: Check) -> Verdict:
        try:
            return await self.verdict(check)
        except (Exception, SystemExit) as error:
            return self.failed(error)

    def failed(self, error: BaseException) -> Verdict:
        """Log an exception of the guardrail's, and give the verdict that follows."""
        import structlog  # A tool process does without it until then.

        structlog.get_logger().warning("a guardrail raised", guardrail=self.name, exc_info=error)
        # Only the type: the message may quote the very text that is being held back.
        return Verdict.block(f"it raised {facts_of(error).get('error')}")

    async def verdict(self, check: Check) -> Verdict:
        """Run the guardrail here, with no timeout. Raises what it raises."""
        if inspect.iscoroutinefunction(self.function):
            verdict = await self.function(check, **self.values)
        else:
            verdict = await run_in_thread(lambda: self.function(check, **self.values))
        if verdict is None:
            return PASS
        if not isinstance(verdict, Verdict) or verdict.action not in get_args(Action) or type(verdict.text) is not str:
            return Verdict.block("it returned neither None nor a valid Verdict")
        return Verdict(verdict.action, valid_unicode(str(verdict.reason)[:_REASON_CHARS]), valid_unicode(verdict.text))


@dataclass(frozen=True, slots=True)
class Screening:
    """What an agent's guardrails made of one text."""

    text: str
    verdicts: tuple[tuple[str, Verdict], ...]

    @property
    def blocked(self) -> str:
        """Why a guardrail blocked the text, or empty if none did."""
        return "".join(
            f"the guardrail {name} blocked it: {v.reason}" for name, v in self.verdicts if v.action == "block"
        )

    @property
    def crashed(self) -> str:
        """The guardrail that blocked the text by ending its process, or empty if none did."""
        return "".join(n for n, v in self.verdicts if v.action == "block" and v.reason.endswith(CRASHED.reason))

    @property
    def asked(self) -> str:
        """Why guardrails asked for approval, or empty if none did."""
        return "; ".join(f"{name}: {verdict.reason}" for name, verdict in self.verdicts if verdict.action == "ask")


async def screen(guards: Iterable[Guard], check: Check) -> Screening:
    """Run the guardrails of the check's phase in order.

    Each sees the text as those before it left it, and the first to block is the last to run.
    """
    verdicts: list[tuple[str, Verdict]] = []
    for guard in guards:
        if check.phase not in guard.phases:
            continue
        verdict = await guard.run(check)
        if verdict.action == "redact":
            try:
                check = _redacted(check, verdict.text)
            except RemitError as error:
                verdict = Verdict.block(error.message)
        verdicts.append((guard.name, verdict))
        if verdict.action == "block":
            # Nobody need be asked about what is blocked anyway.
            return Screening(check.text, tuple(found for found in verdicts if found[1].action != "ask"))
    return Screening(check.text, tuple(verdicts))


def _redacted(check: Check, text: str) -> Check:
    if check.phase != "before_tool":
        return replace(check, text=text)
    if not isinstance(arguments := parse_json(text, "its redaction of the arguments"), dict):
        raise RemitError("bad_json", "its redaction of the arguments is not a JSON object")
    return check if arguments == check.arguments else replace(check, text=text, arguments=arguments)
