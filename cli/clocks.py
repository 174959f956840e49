"""The time zone that a command shows times in: the user's, once a reply has named it, and else this machine's."""

from datetime import datetime

from ..base.zones import name_of
from ..client.user_zone import zone


def heading(word: str) -> str:
    """Return the heading for a column of times, which names the zone."""
    return f"{word} ({name_of(zone()) or 'local time'})"


def cell(moment: str | float) -> str:
    """Format a time without its zone, to stand under a `heading`. It takes ISO 8601, or seconds since 1970."""
    return f"{_local(moment):%Y-%m-%d %H:%M:%S}"


def phrase(moment: str | float) -> str:
    """Format a time with its zone, for use in a sentence."""
    return f"{_local(moment):%Y-%m-%d %H:%M:%S %Z}"


def _local(moment: str | float) -> datetime:
    return datetime.fromtimestamp(
        datetime.fromisoformat(moment).timestamp() if isinstance(moment, str) else moment, zone()
    )
