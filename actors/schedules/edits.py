"""Editing a schedule. The new definition is stored in the state, so one write changes it and the next time together."""

from datetime import datetime
from os.path import commonprefix
from zoneinfo import ZoneInfo

from cronsim import CronSim
from msgspec import json
from msgspec.structs import replace

from ...base.errors import RemitError
from . import decisions
from . import records as r
from .slots import times_from

MAX_CHANGES = 50
_EXCERPT_CHARS = 200
_LEAD_CHARS = 40
_MOST_TICKS = 5
_SENDERS = {"github": " by GitHub", "stripe": " by Stripe", "slack": " by Slack"}
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


def edit(
    old: r.ScheduleDefinition, new: r.ScheduleDefinition, state: r.ScheduleState, id: str, now: float
) -> r.ScheduleState:
    """Put `new` in force. The times up to `now` are those of `old`, and the later ones those of `new`."""
    before, after = _in_words(old), _in_words(new)
    fields = tuple(_difference(name, before[name], after[name]) for name in before if before[name] != after[name])
    if isinstance(on := new.trigger, r.OnWebhook) and on.secret and on.secret != getattr(old.trigger, "secret", ""):
        fields += (r.ChangedField("secret", "", "a new one"),)
    if not fields and new.trigger == old.trigger:
        return state
    if new.trigger != old.trigger or (isinstance(new.trigger, r.Cron) and new.zone != old.zone):
        state = _caught_up(old, state, now)
        # Another machine's clock may be ahead, and have begun a time that has not come here.
        latest = max((each.at for each in (*state.queue, *state.active, *state.history)), default=now)
        state = replace(state, due=next(times_from(new, int(max(now, latest)) + 1), None))
    return replace(state, edited=new, changes=(*state.changes, r.ScheduleChange(id, now, fields))[-MAX_CHANGES:])


def _caught_up(definition: r.ScheduleDefinition, state: r.ScheduleState, now: float) -> r.ScheduleState:
    """Give each time that has come its run or skip. Of a very long pause, only the first skips are counted."""
    moved = replace(state, paused="", resumed=now) if state.paused else state
    for _ in range(_MOST_TICKS):
        moved = decisions.tick(definition, moved, now)
    if not state.paused and moved.due is not None and moved.due <= now:
        raise RemitError("busy", "this schedule is still going through the times that it missed; try again shortly")
    return replace(moved, paused=state.paused, resumed=state.resumed)


def when_in_words(definition: r.ScheduleDefinition) -> str:
    """Say when a schedule runs, as in "At 18:30 on Monday and Thursday"."""
    match definition.trigger:
        case r.Once(at):
            return f"Once, at {datetime.fromtimestamp(at, ZoneInfo(definition.zone)).replace(tzinfo=None)}"
        case r.Every(seconds):
            unit, size = next(each for each in _UNITS if seconds % each[1] == 0)
            return f"Every {unit}" if seconds == size else f"Every {seconds // size} {unit}s"
        case r.Cron(expression):
            return CronSim(expression, datetime.fromtimestamp(definition.created, ZoneInfo(definition.zone))).explain()
        case r.OnSubject(name):
            return f"On each message to {name}"
        case r.OnWebhook(signature):
            return "On each call to its webhook" + _SENDERS.get(signature, "")
        case r.OnEnd(states, mission, agent, schedule):
            what = f"mission {mission}" if mission else f"a mission of {agent}" if agent else f"a run of {schedule}"
            return f"When {what} ends as {' or '.join(states)}"


def _in_words(definition: r.ScheduleDefinition) -> dict[str, str]:
    plain = {name: getattr(definition, name) for name in ("title", "agent", "objective", "zone", "overlap", "missed")}
    nested = {"inputs": definition.inputs, "limits": definition.limits}
    texts = {name: json.encode(value, order="sorted").decode() if value else "" for name, value in nested.items()}
    return {"when": when_in_words(definition), **plain, **texts}


def _difference(field: str, before: str, after: str) -> r.ChangedField:
    is_long = max(len(before), len(after)) > _EXCERPT_CHARS
    start = max(len(commonprefix([before, after])) - _LEAD_CHARS, 0) if is_long else 0  # noqa: RUF071
    end = start + _EXCERPT_CHARS
    return r.ChangedField(field, *("…" * (start > 0) + t[start:end] + "…" * (len(t) > end) for t in (before, after)))
