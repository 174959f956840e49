"""The times at which a schedule is due."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count
from zoneinfo import ZoneInfo

from cronsim import CronSim

from .records import Cron, Every, Once, ScheduleDefinition


def times_from(definition: ScheduleDefinition, start: int) -> Iterator[int]:
    """Yield the times at which it is due, in order, `start` included."""
    match definition.trigger:
        case Once(at) if at >= start:
            yield at
        case Every(seconds, first):
            yield from count(max(first, start + (first - start) % seconds), seconds)
        case Cron(expression):
            for moment in CronSim(expression, datetime.fromtimestamp(start - 1, ZoneInfo(definition.zone))):
                # Asked within a repeated hour, the library gives a time of its first pass. Two times that a
                # change of the clocks leaves out can also fall on one moment.
                if (at := int(moment.timestamp())) >= start:
                    yield at
                    start = at + 1
        case _:
            pass


def slot_at(time: int) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y%m%dT%H%M%SZ}"


def time_of(slot: str) -> int:
    return int(datetime.fromisoformat(slot).timestamp())
