"""The `content` of events: what people, models and tools wrote. It is only ever stored sealed.

Every field has a default, so that an event read without its key still folds, with blank content.
"""

from typing import Any, Literal

from ..base.json import Json
from .policy.rights import Scope
from .sources import Source
from .tool_state import StateChange
from .values import FileRef, Reply, ToolCall, Value

Outcome = Literal["ok", "error", "invalid", "denied", "refused", "blocked", "rejected", "expired", "timeout", "settled"]


class Fork(Value):
    """How a forked task differs from its agent: another model, or other instructions."""

    model: str = ""
    instructions: str | None = None
    writes: dict[str, tuple[Json, ...]] = {}
    """Only in forks that an earlier version stored. Nothing reads it."""

    @property
    def varies_agent(self) -> bool:
        return bool(self.model) or self.instructions is not None


class Terms(Value):
    """The restrictions that a user has asked for in a conversation. None is what they never stated."""

    read_only: bool | None = None
    scope: Scope | None = None
    limits: Json = {}
    """As they were asked for."""
    private: Json | None = None
    """Only during intake. It is stored as the assignment's."""


class Assignment(Value):
    """What a task is asked to do, with its inputs and the rights that it runs under."""

    objective: str = ""
    title: str = ""
    context: str = ""
    """Why the parent delegated."""
    inputs: Any = None
    files: tuple[FileRef, ...] = ()
    skill: str = ""
    ceiling: tuple[Scope, ...] = ()
    """The user's rights at intake, then each narrowing on the way down."""
    sources: tuple[Source, ...] = ()
    """What its parent retrieved and tells it of, so that it can cite that."""
    fork: Fork | None = None
    terms: Terms | None = None
    """Of a conversation's mission: what the next one inherits."""
    request: str = ""
    """A digest of the request that began the mission."""
    made_up: tuple[str, ...] = ()
    """The addresses in it that its parent wrote after untrusted content, and had not been given."""
    private: Json | None = None
    """For users' functions alone. No prompt and no reply of the API holds it."""
    state: Json = {}
    """The tools' state as its parent, or the origin of a fork, had it."""


class Text(Value):
    """Content that is a single text, such as an answer or an explanation."""

    text: str = ""


class Asked(Value):
    """A question for a person, and the answers that it accepts."""

    text: str = ""
    choices: tuple[str, ...] = ()
    """If there are any, the answer must be one of them."""
    form: Json | None = None
    """The JSON Schema that the answer must fit, as `tools/forms.py` reads it."""


class Skill(Value):
    """One kind of work that an agent offers, with the schemas of its input and its answer."""

    name: str
    description: str = ""
    input_schema: Json | None = None
    output_schema: Json | None = None


class Peer(Value):
    """A possible delegate, as the directory described it."""

    name: str
    description: str = ""
    input_schema: Json | None = None
    skills: tuple[Skill, ...] = ()


class Peers(Value):
    """The agents that a task may delegate or hand off to, as it found them."""

    peers: tuple[Peer, ...] = ()
    successors: tuple[Peer, ...] = ()
    """Those it may hand off to."""
    rights: tuple[Scope, ...] = ()
    """Its prompts hold only the tools that all of these allow."""


class Replacements(Value):
    """The texts that guardrails put in place of recalled messages, and the files that come with those."""

    texts: dict[str, str] = {}
    """What guardrails made of recalled messages, by mission, task and number."""
    state: Json = {}
    """The tools' state as the turn before left it. It is a copy, so that it outlasts that turn."""
    files: tuple[FileRef, ...] = ()
    """The files of the conversation's earlier turns."""


class Arguments(Value):
    """A proposed call's arguments, and why it is proposed."""

    arguments: Json | None = None
    rationale: str = ""
    reason: str = ""
    """Why it needs approval, unless the policy says so for every call."""


class Update(Value):
    """A change to a workflow's state. It is recorded so that the state folds without the workflow's code."""

    set: Json = {}
    extend: Json = {}

    def applied_to(self, values: Json) -> Json:
        values = values | self.set
        return values | {name: _joined(values.get(name), more) for name, more in self.extend.items()}


def _joined(old: Any, more: Any) -> Any:
    return more if not old else old | more if isinstance(old, dict) else old + more


class Timing(Value):
    """How long a planned call waits before it starts, and how long it may run."""

    pause: float = 0
    """Seconds before the call."""
    limit: float | None = None
    """In place of the tool's own time limit."""


class Plan(Value):
    """The calls that a planner chose for one step, and the state that it keeps."""

    rationale: str = ""
    calls: tuple[ToolCall, ...] = ()
    notes: Json | None = None
    """What the planner needs to remember until its next step."""
    update: Update | None = None
    timings: dict[int, Timing] = {}
    """By the number of the call, from 1."""
    for_approval: tuple[int, ...] = ()
    """The calls for which an agent's code asks for a person's approval."""
    inline: tuple[int, ...] = ()
    """The calls that are part of an agent's code, such as a sub-agent. Only whether they may run is recorded."""


class Ruling(Value):
    """A guardrail's reason for its verdict, and any text that it substitutes."""

    reason: str = ""
    text: str | None = None
    """What takes the place of a text that is already recorded."""
    arguments: str | None = None
    """What a prompt shows as the arguments of a call that was made before the first step."""


class Decision(Value):
    """What a person added when they decided a proposal."""

    feedback: str = ""
    arguments: Json | None = None
    """Set where the person edited them."""


class ShownFile(Value):
    """An image or a PDF that goes to the model with a result."""

    file: FileRef
    tokens: int
    """An estimate of what it takes of a prompt."""
    pages: int = 0
    """Of a PDF."""


class CallResult(Value):
    """What a call returned: the text for the model, and its files and sources."""

    text: str = ""
    """Exactly what the model is given."""
    whole: FileRef | None = None
    """The full result, where `text` is an excerpt."""
    files: tuple[FileRef, ...] = ()
    cites: bool = False
    """Then `text` holds sources, as `sources.render` writes them."""
    sources: tuple[Source, ...] = ()
    """Those that a child's answer cited."""
    tools: tuple[str, ...] = ()
    """Those that `find_tools` found, which later prompts offer."""
    state: StateChange | None = None
    shown: tuple[ShownFile, ...] = ()
    unread: str = ""
    """Which file the model could not be given and why, for the user."""
    reads_on: bool = False
    """The model may read `whole`."""
    memo: Json | None = None
    """Of a tool of an agent's own code: what a later run needs in order to skip it."""


class Citation(Value):
    """A source that an answer cites, and how its quotations held up when checked."""

    url: str
    """Empty for quotations that name no source and are in none."""
    retrieved: bool
    title: str = ""
    quotations: tuple[str, ...] = ()
    unverified: tuple[str, ...] = ()
    """The quotations that are not in it."""
    seen_by: str = ""
    snippet: bool = False
    """Only a snippet of it was seen, or a quotation is only in a snippet."""
    unreadable: bool = False


class PastCall(Value):
    """A finished call, as a fork copies it from its origin."""

    tool: str
    request: ToolCall
    outcome: Outcome
    result: CallResult
    took_effect: bool
    note: str = ""


class PastStep(Value):
    """A step with its reply and calls, as a fork copies it from its origin."""

    step: int
    reply: Reply
    finish: str
    calls: tuple[PastCall, ...]
    tokens: int
    correction: str | None = None


class Past(Value):
    """What a fork knows of its origin's steps."""

    steps: tuple[PastStep, ...] = ()
    opening: str | None = None
    notes: Json | None = None
    values: Json = {}
    files: tuple[FileRef, ...] = ()
    artifacts: tuple[FileRef, ...] = ()


class TaskResult(Value):
    """How a task ended: its answer, files and citations, or its error message."""

    text: str = ""
    """The answer, or as much of one as a task that failed had given."""
    data: Any = None
    artifacts: tuple[FileRef, ...] = ()
    truncated: bool = False
    """The model reached its output limit."""
    error: str = ""
    citations: tuple[Citation, ...] = ()
