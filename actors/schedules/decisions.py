"""How a schedule's state changes. Each slot is in one place: ahead of `due`, queued, active or in the history."""

from collections.abc import Sequence
from itertools import islice

from msgspec.structs import replace

from ...base.errors import RemitError
from .records import PastRun, ScheduleDefinition, ScheduledRun, ScheduleState
from .slots import slot_at, times_from

MAX_FAILURES = 5
MAX_HISTORY = 100
MAX_QUEUED = 100
MAX_ACTIVE = 100
MAX_CAUGHT_UP = 20
LATE_SECONDS = 60
_AT_A_TIME = 2000


def initial(definition: ScheduleDefinition) -> ScheduleState:
    return ScheduleState(due=next(times_from(definition, int(definition.created) + 1), None))


def tick(definition: ScheduleDefinition, state: ScheduleState, now: float) -> ScheduleState:
    """Gives a run or a skip to each time that has come, or to the first of very many."""
    if state.paused or state.due is None or state.due > now:
        return state
    come, following = list[int](), None
    for time in islice(times_from(definition, state.due), _AT_A_TIME + 1):
        if time > now:
            following = time
            break
        come.append(time)
    if len(come) > _AT_A_TIME:
        come, following, wanted = come[:-MAX_CAUGHT_UP], come[-MAX_CAUGHT_UP], 0
    else:
        on_time = bool(come) and now - come[-1] <= LATE_SECONDS
        wanted = {"skip": int(on_time), "once": 1, "all": MAX_CAUGHT_UP}[definition.missed]
    state = _skip_times(replace(state, due=following), [time for time in come if time <= state.resumed], "paused")
    come = [time for time in come if time > state.resumed]
    cut = max(len(come) - wanted, 0)
    state = _skip_times(state, come[:cut], "missed")
    # Those that catch up do not overlap each other: they take turns.
    if definition.overlap == "skip" and _is_busy(state):
        return _skip_times(state, come[cut:], "overlap")
    room = cut + max(MAX_QUEUED - len(state.queue), 0)
    state = replace(state, queue=(*state.queue, *(ScheduledRun(slot_at(time), time) for time in come[cut:room])))
    return _skip_times(state, come[room:], "queue_full")


def trigger(
    definition: ScheduleDefinition, state: ScheduleState, run: ScheduledRun, refusal: str = ""
) -> ScheduleState:
    overlaps = definition.overlap == "skip" and _is_busy(state)
    if not knows(state, run.slot) and (reason := refusal or ("paused" if state.paused else overlaps and "overlap")):
        return _record(state, PastRun(run.slot, run.at, "skipped", reason))
    return enqueue(state, run)


def enqueue(state: ScheduleState, run: ScheduledRun) -> ScheduleState:
    if knows(state, run.slot):
        return state
    if len(state.queue) >= MAX_QUEUED:
        raise RemitError("busy", f"{MAX_QUEUED} runs of this schedule are waiting; try again later")
    return replace(state, queue=(*state.queue, run))


def knows(state: ScheduleState, slot: str) -> bool:
    return any(each.slot == slot for each in (*state.queue, *state.active, *state.history))


def release(definition: ScheduleDefinition, state: ScheduleState) -> ScheduleState:
    room = (MAX_ACTIVE if definition.overlap == "allow" else 1) - len(state.active)
    return replace(state, active=state.active + state.queue[:room], queue=state.queue[room:]) if room > 0 else state


def started(state: ScheduleState, slots: Sequence[str], now: float) -> ScheduleState:
    return replace(state, active=tuple(replace(r, started=now) if r.slot in slots else r for r in state.active))


def ended(state: ScheduleState, run: ScheduledRun, outcome: str, reason: str) -> ScheduleState:
    failed = outcome in ("failed", "rejected")
    failures = state.failures + 1 if failed else 0 if outcome == "completed" else state.failures
    active = tuple(each for each in state.active if each.slot != run.slot)
    state = _record(state, PastRun(run.slot, run.at, outcome, reason))
    state = replace(state, active=active, previous=run.slot, failures=failures)
    if failed and failures >= MAX_FAILURES and not state.paused:
        return replace(pause(state), paused="failures", must_notify=True)
    return state


def pause(state: ScheduleState) -> ScheduleState:
    if state.paused:
        return state
    skips = (PastRun(run.slot, run.at, "skipped", "paused") for run in state.queue)
    return replace(_record(state, *skips), queue=(), paused="owner")


def resume(state: ScheduleState, now: float) -> ScheduleState:
    return replace(state, paused="", failures=0, resumed=now) if state.paused else state


def _is_busy(state: ScheduleState) -> bool:
    return bool(state.active or state.queue)


def _skip_times(state: ScheduleState, times: Sequence[int], reason: str) -> ScheduleState:
    if not times:
        return state
    entry = PastRun(slot_at(times[0]), times[0], "skipped", reason, len(times), slot_at(times[-1]))
    last = state.history[-1] if state.history else None
    known = (*state.queue, *state.active, *state.history)
    if last and last.last and last.reason == reason and not any(last.at < each.at < entry.at for each in known):
        entry = replace(last, count=last.count + entry.count, last=entry.last)
        state = replace(state, history=state.history[:-1])
    return _record(state, entry)


def _record(state: ScheduleState, *entries: PastRun) -> ScheduleState:
    return replace(state, history=(*state.history, *entries)[-MAX_HISTORY:])
