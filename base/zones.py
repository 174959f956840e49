"""Time zones: their names as people write them, and the one that counts for a user."""

from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from .errors import suggestion
from .times import UnclearError, tidy

ZONE_HEADER = "Remit-Time-Zone"
"""The zone of the machine that a request was typed on."""


@cache
def _names() -> dict[str, str]:
    # CET and EST look like the names of local time, but some of them ignore summer time.
    return {name.lower(): name for name in available_timezones() if "/" in name} | {"utc": "UTC", "etc/utc": "UTC"}


def read_zone(given: str) -> str:
    """Read a zone as a person typed it, and return its name in the time zone database. Raises UnclearError."""
    if name := _names().get(typed := tidy(given).replace(" ", "_")):
        return name
    city = next((name for key, name in sorted(_names().items()) if key.endswith(f"/{typed}")), None)
    hint = f"did you mean '{city}'?" if city else suggestion(given, _names().values())
    raise UnclearError("is not a time zone" + (f" ({hint})" if hint.endswith("?") else ""))


def zone_of(name: str) -> tzinfo:
    """The zone of this name, or this machine's if the name is empty."""
    if name:
        return ZoneInfo(name)
    import tzlocal

    with suppress(LookupError, ValueError, OSError):
        return tzlocal.get_localzone()
    return datetime.now(UTC).astimezone().tzinfo or UTC


def name_of(zone: tzinfo) -> str:
    """The zone's name as `read_zone` takes it. Empty for a machine's zone that has no such name."""
    key = getattr(zone, "key", None) or ""
    if "/" in key and not key.startswith(("/", "Etc/")):
        return key
    is_utc = not any(datetime(2001, month, 1, tzinfo=zone).utcoffset() for month in (1, 7))
    return "UTC" if is_utc else key if key.startswith("Etc/") else ""
