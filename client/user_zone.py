"""The time zone of this process's user: their own, once a reply has named it, and else this machine's."""

from datetime import datetime, tzinfo

from ..base.zones import ZONE_HEADER, name_of, zone_of

_user: dict[str, str] = {}


def header() -> dict[str, str]:
    """The header that tells `serve` this machine's zone, and asks for the user's."""
    return {ZONE_HEADER: name_of(zone_of("")) or f"{datetime.now(zone_of('')):%z}"}


def adopt(name: str) -> None:
    if name:
        _user["zone"] = name


def zone() -> tzinfo:
    return zone_of(_user.get("zone", ""))
