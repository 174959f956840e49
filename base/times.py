"""The one reader of dates and times as people write them. What could mean two times is refused, never guessed."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Any, Literal

Use = Literal["schedule", "record", "report"]
"""What the time is for. That settles `friday` and `5 Jan`: a report looks back, and the others look ahead."""

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_MAX_CHARS = 80
_HALF_YEAR = timedelta(days=183)
_DAYS_FROM_TODAY = {"yesterday": -1, "today": 0, "tomorrow": 1}
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = r"(\d{1,9}(?:\.\d{1,3})?|an? |(?=\b[a-z]{3})) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)(?![a-z])"  # noqa: E501
_HALF = r" ?[ap]\.?m\b\.?"
_CLOCK = rf"(?:12 )?noon|(?:12 )?midnight|\d\d?(?::\d\d(?::\d\d(?:\.\d+)?)?|\.\d\d(?![\d./]))(?:{_HALF})?|\d\d?{_HALF}"
_CLOCK_PARTS = re.compile(r"(\d\d?)(?:[:.](\d\d)(?::(\d\d)(\.\d+)?)?)? ?(?:([ap])\.?m\.?)?")
_OFFSET = r"(?P<utc> ?(?:z|utc|gmt)\b)?(?: ?(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?(?![\d:]))?"
_TIME = re.compile(rf"(?:\bat )?(?<![\w.:/+-])(?P<clock>{_CLOCK}){_OFFSET}")
_TO = r" ?(?:[-\u2010-\u2015]|to|until|till) ?"
_SPAN = re.compile(rf"(?<![\w.:/-])(?:(?:{_CLOCK}){_TO}(?:{_CLOCK}|\d\d?(?!\d))|\d\d?{_TO}(?:{_CLOCK})(?<![\d.]\d\d))")
_ZONE_NAME = re.compile(r" ?\(?(?!(?:at|sat|oct|sept|next|last)\b)([a-z]{1,4}t|[a-z]+/[a-z_/]+)\)?(?!\S)")
_WEEKDAY = re.compile(r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?\b\.?")


class UnclearError(ValueError):
    """A date, time or zone cannot be read. The message follows the value, as in "'4 March' needs a day, ..."."""


def tidy(text: str) -> str:
    return " ".join(text.removeprefix("\ufeff").lower().replace("\u2212", "-").split())


def read_time(given: str, now: datetime, use: Use, on: date | None = None) -> datetime:
    """A moment, in the offset that the text gives or else in the zone of `now`. Raises UnclearError.

    Args:
        on: The day of a text that has only a time of day.
    """
    try:
        moment = _read(given, now, use, on)
        moment.astimezone(UTC).astimezone(now.tzinfo)  # Near the years 1 and 9999 it overflows.
    except UnclearError:
        raise
    except (ValueError, ArithmeticError, OSError):
        raise UnclearError("is not a time") from None
    return moment


def read_length(given: str) -> float:
    """Read a length of time, such as `1h 30m`, as seconds. Raises UnclearError."""
    text = re.sub(r",| and(?= )", "", tidy(given))
    if not text or re.sub(_PART, "", text).strip():
        raise UnclearError("is not a length of time")
    if re.search(r"\d ?M\b", given):
        raise UnclearError("could mean minutes or months")
    return sum(float(n if n[:1].isdigit() else 1) * _UNITS[unit[0]] for n, unit in re.findall(_PART, text))


def read_clock(text: str) -> time:
    """A time of day, from tidy text. Raises UnclearError."""
    if found := _CLOCK_PARTS.fullmatch(
        {"noon": "12:00", "midnight": "0:00"}.get(re.sub(r"^12 (?=[nm])", "", text), text)
    ):
        hour, minute, second, half = int(found[1]), int(found[2] or 0), int(found[3] or 0), found[5]
        if not (found[2] or half) and 1 <= hour <= 12:
            raise UnclearError("could mean morning or evening")
        if max(minute, second) < 60 and (1 <= hour <= 12 if half else hour < 24):
            microsecond = int((found[4] or ".")[1:7].ljust(6, "0"))
            return time(hour % 12 + 12 * (half == "p") if half else hour, minute, second, microsecond)
    raise UnclearError("is not a time of day")


def weekday_of(word: str) -> int | None:
    """The number of the weekday that the word names or abbreviates, with Monday as 0."""
    return next((n for n, day in enumerate(WEEKDAYS) if len(word) > 1 and f"{day}s".startswith(word)), None)


def written(moment: datetime, zone: tzinfo) -> str:
    """ISO 8601 to the second, with the offset that `zone` has then."""
    return moment.astimezone(zone).isoformat(timespec="seconds").replace("+00:00", "Z")


def rewritten(stored: Any, zone: tzinfo, into: tzinfo) -> Any:
    """A record's time, or list of times, in another zone. One without an offset is in `zone`; all else is kept."""
    if isinstance(stored, list):
        return [rewritten(each, zone, into) for each in stored]
    with suppress(TypeError, ValueError, OverflowError):
        moment = datetime.fromisoformat(stored)
        return written(moment if moment.tzinfo else moment.replace(tzinfo=zone), into)
    return stored


def _read(given: str, now: datetime, use: Use, on: date | None) -> datetime:
    if len(text := tidy(given)) > _MAX_CHARS:
        raise ValueError
    if (seconds := _seconds_from_now(given.strip(), use)) is not None:
        return (now.astimezone(UTC) + timedelta(seconds=seconds)).astimezone(now.tzinfo)
    if re.fullmatch(r"(\d{9,10}|\d{13})(\.\d+)?", text):
        return datetime.fromtimestamp(float(text) / (1000 if float(text) >= 1e11 else 1), now.tzinfo)
    words, clock, offset = _split(text)
    if not (words or clock):
        raise ValueError
    days = [on] if on and not words else _days(words, now.date(), use)
    if use == "schedule" and clock is None and not re.search(r"\d{4}", words):
        raise UnclearError("needs a time of day")
    moments = [datetime.combine(day, clock or time(), offset or now.tzinfo) for day in days]
    moment = next((each for each in moments if clock is None or each.timestamp() > now.timestamp()), moments[0])
    # A day that has no midnight, or two, begins at the moment that the first reading gives.
    if clock is not None and moment.utcoffset() != moment.replace(fold=1).utcoffset():
        raise UnclearError(f"comes twice or never in {now.tzinfo}, as the clocks change, and so needs an offset")
    return moment


def _seconds_from_now(given: str, use: Use) -> float | None:
    if tidy(given) == "now":
        return 0
    if found := re.fullmatch(r"\ufeff?in\s+(.+)", given, re.IGNORECASE):
        return read_length(found[1])
    if found := re.fullmatch(r"(.*\S)\s+ago", given, re.IGNORECASE):
        return -read_length(found[1])
    if use == "report" and given[:1].isdigit() and not re.sub(_PART, "", tidy(given)).strip():
        return -read_length(given)
    return None


def _split(text: str) -> tuple[str, time | None, tzinfo | None]:
    """The words that name the day, the time of day, and the offset."""
    if found := re.fullmatch(r"(\d{4}-?\d\d-?\d\d)t(.+)", text):
        with suppress(ValueError):
            exact = datetime.fromisoformat(text.upper())
            if (shift := exact.utcoffset()) is None or timedelta(hours=-12) <= shift <= timedelta(hours=14):
                return found[1], exact.time(), exact.tzinfo
        text = f"{found[1]} {found[2]}"
    if not (found := _TIME.search(text)):
        if _SPAN.search(text):
            raise _span()
        hour = re.fullmatch(r"(?:(.*)\bat |([a-z ,]*?),? ?)(\d\d?)", text)
        if hour and (hour[2] is None or _is_day_word(hour[2])):
            return (hour[1] or hour[2] or "").strip(" ,"), read_clock(hour[3]), None
        return text, None, None
    rest = f"{text[: found.start()]} {text[found.end() :]}"
    # 14:00-15:00 is a span. Only with seconds, after UTC, or as in a mail's -0500 is the second part an offset.
    is_offset = found["utc"] or found["clock"].count(":") == 2 or re.search(r" -\d{4}$", found[0])
    if _TIME.search(rest) or (not is_offset and (_SPAN.search(text) or found["sign"] == "-")):
        raise _span()
    if named := _ZONE_NAME.match(text, found.end()):
        raise UnclearError(f"names the zone {named[1].upper()} where an offset such as +01:00 is needed")
    shift = timedelta(hours=int(found["hours"] or 0), minutes=int(found["minutes"] or 0))
    if shift > timedelta(hours=12 if found["sign"] == "-" else 14):
        raise _span()
    offset = timezone(-shift if found["sign"] == "-" else shift) if found["utc"] or found["sign"] else None
    return " ".join(rest.split()).strip(" ,-@"), read_clock(found["clock"]), offset


def _span() -> UnclearError:
    return UnclearError("is a span of time, where one moment is needed")


def _is_day_word(words: str) -> bool:
    word = re.sub(r"^(on|this|last|next) ", "", words)
    return not word or word in _DAYS_FROM_TODAY or weekday_of(word) is not None


def _days(words: str, today: date, use: Use) -> list[date]:
    """The days that the words may mean. The first on which the time is still ahead counts."""
    words = words.removeprefix("on ")
    if not words:
        if use != "schedule":
            raise UnclearError("needs a day")
        return [today, today + timedelta(days=1)]
    if words in _DAYS_FROM_TODAY:
        return [today + timedelta(days=_DAYS_FROM_TODAY[words])]
    which, _, word = words.rpartition(" ")
    if (weekday := weekday_of(word.rstrip("."))) is not None and which in ("", "this", "last", "next"):
        ahead, back = (weekday - today.weekday()) % 7, (today.weekday() - weekday) % 7
        if which == "next" or (which == "this" and use == "report" and back > today.weekday()):
            raise UnclearError("could mean two days")
        steps = [-(back or 7)] if which == "last" else [-back] if use == "report" else [ahead, ahead + 7]
        return [today + timedelta(days=step) for step in steps]
    named = _WEEKDAY.search(words)
    day = _calendar_day(_WEEKDAY.sub("", words, count=1).strip(" ,()"), today, use)
    if named and weekday_of(named[0][:3]) != day.weekday():
        raise UnclearError(f"names the wrong weekday: {day} is a {WEEKDAYS[day.weekday()].title()}")
    return [day]


def _calendar_day(words: str, today: date, use: Use) -> date:
    from dateutil import parser

    words = re.sub(r"^the |(?<=\d)\.(?= )", "", words)
    if _WEEKDAY.search(words):
        raise _span()
    # They differ in every part, so a part that the text leaves out shows. Both years have a 29 February.
    defaults = (datetime(2000, 1, 1, 1), datetime(2004, 3, 2, 2))  # noqa: DTZ001
    first, second = (parser.parse(words, default=default, tzinfos=_no_zone) for default in defaults)
    if first.hour == second.hour:
        raise ValueError
    if (first.month, first.day) != (second.month, second.day):
        raise UnclearError("needs a day and a month")
    has_year = first.year == second.year
    if has_year and str(first.year) not in words:
        raise UnclearError("needs a year of four digits")
    if not words.startswith(str(first.year)) and first != parser.parse(words, default=defaults[0], dayfirst=True):
        raise UnclearError("does not show which is the day and which the month")
    if has_year:
        return first.date()
    for year in (today.year, today.year + (-1 if use == "report" else 1)):
        with suppress(ValueError):
            distance = (day := date(year, first.month, first.day)) - today
            if timedelta() <= (-distance if use == "report" else distance) <= _HALF_YEAR:
                return day
    within = "last" if use == "report" else "next"
    raise UnclearError(f"is not within the {within} six months, and so needs a year of four digits")


def _no_zone(name: str | None, offset: int | None) -> None:
    if name or offset is not None:
        raise ValueError
