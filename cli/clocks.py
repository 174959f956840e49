"""The time zone that a command shows times in: the user's, once a reply has named it, and else this machine's."""

from datetime import datetime, tzinfo

from ..base.zones import ZONE_HEADER, name_of, zone_of

_user: dict[str, str] = {}


def header() -> dict[str, str]:
    """Return the request header that tells `serve` this machine's zone, and asks for the user's."""
    return {ZONE_HEADER: name_of(zone_of("")) or f"{datetime.now(zone_of('')):%z}"}


def adopt(name: str) -> None:
    """Show times in this zone from now on. An empty name changes nothing."""
    if name:
        _user["zone"] = name


def zone() -> tzinfo:
    return zone_of(_user.get("zone", ""))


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
