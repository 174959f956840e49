"""A schedule as it is stored. Times are seconds since 1970."""

from typing import Literal

from ...base.json import Json
from ...events.values import Value
from ..decisions.builtin_tools import AskedLimits

Overlap = Literal["skip", "queue", "allow"]
Missed = Literal["skip", "once", "all"]
End = Literal["completed", "failed", "canceled", "rejected"]

SERVER = "server"
END_ROUTE = "end"


class Once(Value, tag="once"):
    at: int


class Every(Value, tag="every"):
    seconds: int
    first: int


class Cron(Value, tag="cron"):
    """Daily and weekly ones too."""

    expression: str


class OnSubject(Value, tag="subject"):
    name: str


class OnWebhook(Value, tag="webhook"):
    pass


class OnEnd(Value, tag="end"):
    states: tuple[End, ...]
    mission: str = ""
    agent: str = ""
    schedule: str = ""


Trigger = Once | Every | Cron | OnSubject | OnWebhook | OnEnd


class ScheduleDefinition(Value):
    """What its owner wrote. Running a schedule never changes it."""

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
    text: str
    via: tuple[str, ...] = ()


class ScheduledRun(Value):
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


class ScheduleState(Value):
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
    owes_notice: bool = False


def route_of(trigger: Trigger) -> str | None:
    if isinstance(trigger, OnSubject):
        return subject_route(trigger.name)
    return END_ROUTE if isinstance(trigger, OnEnd) else None


def subject_route(name: str) -> str:
    return f"subject-{name}"
