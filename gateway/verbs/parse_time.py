"""The times that requests hold: when a schedule runs, and what a report covers. A refusal shows an example."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, tzinfo

from cronsim import CronSim, CronSimError

from ...base import times, zones
from ...base.errors import RemitError
from ...base.text import quoted
from ...base.times import WEEKDAYS, UnclearError, tidy

LONGEST_SECONDS = 10 * 366 * 86_400

_DAY_GROUPS = {"weekdays": "mon-fri", "weekday": "mon-fri", "weekends": "sat-sun", "weekend": "sat-sun"}
_ENDS_IN_CLOCK = re.compile(r"(?:(.*?),? )?(?:at )?(noon|midnight|\d{1,2}(?:[:.]\d\d)?(?: ?[ap]\.?m\.?)?)")
_MACROS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
_EXAMPLES = {
    "at": "'tomorrow 9am', 'in 2 hours' or '2027-03-04 09:30'",
    "every": "'15m' or '2 hours'",
    "daily": "'02:30' or '9am'",
    "weekly": "'mon,thu 18:30' or 'weekdays 9am'",
    "cron": "'30 2 * * mon-fri'",
    "zone": "'Europe/Berlin' or 'UTC'",
    "report": "2026-03-04 or 2026-03-04T09:30Z",
}


@contextmanager
def _reading(kind: str, given: object, key: str = "") -> Iterator[None]:
    try:
        yield
    except UnclearError as error:
        problem = f"{key or kind}: {quoted(given)} {error}; write it like {_EXAMPLES[kind]}"
        raise RemitError("bad_request", problem) from None


def read_zone(given: str, key: str = "zone") -> str:
    with _reading("zone", given, key):
        return zones.read_zone(given)


def read_past(given: str | float, key: str, now: datetime) -> datetime:
    """One end of what a report covers, read in the zone of `now` and given in UTC."""
    with _reading("report", given, key):
        return times.read_time(str(given), now, "report").astimezone(UTC)


def read_moment(given: str, zone: tzinfo, now: float) -> int:
    with _reading("at", given):
        moment = times.read_time(given, datetime.fromtimestamp(now, zone), "schedule").timestamp()
        if not now < moment <= now + LONGEST_SECONDS:
            raise UnclearError("is not within the next 10 years" if moment > now else "is in the past")
        return int(moment)


def read_interval(given: str) -> int:
    with _reading("every", given):
        seconds = times.read_length(re.sub(r"^\W*(every|in)\s", "", given, flags=re.IGNORECASE))
        if not 1 <= seconds <= LONGEST_SECONDS:
            raise UnclearError("is not between 1 second and 10 years")
        return round(seconds)


def read_cron(given: str) -> str:
    with _reading("cron", given):
        text = _MACROS.get(tidy(given), tidy(given))
        if len(text.split()) != 5:
            raise UnclearError("needs five fields: minute, hour, day, month and weekday")
        try:
            next(CronSim(text, datetime.now(UTC)))
        except (CronSimError, ValueError) as error:
            raise UnclearError(f"is not a cron expression ({str(error).lower()})") from None
        except StopIteration:
            raise UnclearError("never comes") from None
        return text


def read_daily(given: str) -> str:
    with _reading("daily", given):
        if (clock := times.read_clock(tidy(given).removeprefix("at "))).second:
            raise UnclearError("is not a whole minute")
        return f"{clock.minute} {clock.hour} * * *"


def read_weekly(given: str) -> str:
    with _reading("weekly", given):
        if not ((found := _ENDS_IN_CLOCK.fullmatch(re.sub(r"^(every|on) ", "", tidy(given)))) and found[1]):
            raise UnclearError("needs days and a time")
        clock, days = times.read_clock(found[2]), set[int]()
        for word in re.sub(r" ?[-\u2013] ?| to ", "-", found[1]).replace(",", " ").replace(" and ", " ").split():
            first, dash, last = _DAY_GROUPS.get(word, word).partition("-")
            start, end = times.weekday_of(first), times.weekday_of(last if dash else first)
            if start is None or end is None:
                raise UnclearError(f"has {quoted(word)}, which is no day of the week")
            days |= {(start + step) % 7 for step in range((end - start) % 7 + 1)}
        if not days:
            raise UnclearError("needs days and a time")
        return f"{clock.minute} {clock.hour} * * {','.join(WEEKDAYS[day][:3] for day in sorted(days))}"
