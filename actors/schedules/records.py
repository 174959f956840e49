"""A schedule as it is stored. Times are seconds since 1970."""

from typing import Literal

from msgspec import field

from ...base.json import Json
from ...events.values import Value
from ..decisions.builtin_tools import AskedLimits

Overlap = Literal["skip", "queue", "allow"]
Missed = Literal["skip", "once", "all"]
End = Literal["completed", "failed", "canceled", "rejected"]
Signature = Literal["standard", "github", "stripe", "slack"]

SERVER = "server"
END_ROUTE = "end"


class Once(Value, tag="once"):
    """Runs at one time."""

    at: int


class Every(Value, tag="every"):
    """Runs at a fixed interval, counted from `first`."""

    seconds: int
    first: int


class Cron(Value, tag="cron"):
    """Runs by a cron expression. Daily and weekly schedules are stored so too."""

    expression: str


class OnSubject(Value, tag="subject"):
    """Runs for each message that is published under this trigger name."""

    name: str


class OnWebhook(Value, tag="webhook"):
    """Runs for each request to the schedule's webhook."""

    signature: Signature = "standard"
    secret: str = ""
    """The sender's. Without it, the secret follows from the schedule's key."""


class OnEnd(Value, tag="end"):
    """Runs when a matching mission ends in one of these states."""

    states: tuple[End, ...]
    mission: str = ""
    agent: str = ""
    schedule: str = ""


Trigger = Once | Every | Cron | OnSubject | OnWebhook | OnEnd


class ScheduleDefinition(Value):
    """A schedule as its owner wrote it. Running it never changes this."""

    agent: str
    objective: str
    trigger: Trigger
    zone: str
    overlap: Overlap
    missed: Missed
    created: float
    clock: int
    """In microseconds. Of two definitions, that with the greater (clock, device) counts."""
    device: str
    title: str = ""
    inputs: Json | None = None
    limits: AskedLimits | None = None
    runner: str = SERVER
    """Who alone may run it."""
    request: str = ""
    """A digest of the request that added it, if that had a key."""


class Payload(Value):
    """What a trigger passes to the run that it starts."""

    text: str
    via: tuple[str, ...] = ()


class ScheduledRun(Value):
    """A run that is queued or active."""

    slot: str
    at: float
    has_payload: bool = False
    started: float = 0


class PastRun(Value):
    """One run that has ended, or consecutive slots that were skipped for one reason."""

    slot: str
    at: float
    outcome: str
    reason: str = ""
    count: int = 1
    last: str = ""


class ChangedField(Value):
    """What one edit did to one field, in words. Of a long text it holds the part where the two begin to differ."""

    field: str
    before: str
    after: str


class ScheduleChange(Value):
    """One edit of a schedule. A request that is sent again has the same `id`."""

    id: str
    at: float
    fields: tuple[ChangedField, ...]


class ScheduleState(Value):
    """The part of a schedule that changes as it runs."""

    due: int | None = None
    """The first time that has neither a run nor a skip."""
    queue: tuple[ScheduledRun, ...] = ()
    active: tuple[ScheduledRun, ...] = ()
    history: tuple[PastRun, ...] = ()
    previous: str = ""
    """The slot of the run that ended last."""
    failures: int = 0
    paused: Literal["", "owner", "failures"] = ""
    resumed: float = 0
    must_notify: bool = field(default=False, name="owes_notice")
    """Its failures have paused it, and the notice of that has yet to be sent."""
    edited: ScheduleDefinition | None = None
    """What counts in place of the definition that was added."""
    changes: tuple[ScheduleChange, ...] = ()


def route_of(trigger: Trigger) -> str | None:
    if isinstance(trigger, OnSubject):
        return subject_route(trigger.name)
    return END_ROUTE if isinstance(trigger, OnEnd) else None


def subject_route(name: str) -> str:
    return f"subject-{name}"
