"""Reads a report's filters as people type them: names for ids, any letter case, and days that count in full."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from ...api.reports import ReportRequest
from ...base.customers import acting_user, header_for, service_of
from ...base.errors import RemitError
from ...base.text import normalized
from ...base.times import written
from .caller import Caller
from .parse_time import read_past

_TIME_OF_DAY = re.compile(r":|\d ?[ap]\.?m|midnight|\dt\d|\d{9}", re.IGNORECASE)


def owners(caller: Caller, request: ReportRequest) -> set[str] | None:
    """The owners whose missions the report covers, or None for all."""
    if not request.user:
        return caller.audited(request.owner)
    named = _users_called(caller, request.user) | {request.user}
    return {id for id in named if request.owner in (None, id) and caller.may_read(id)}


def actor_filter(caller: Caller, given: str | None) -> tuple[str | None, set[str]]:
    """Return the actor as the views take it, and the ids of the users whom it names."""
    if schedule := re.fullmatch(r"schedule (\S+)", given or "", re.IGNORECASE):
        return f"schedule:{schedule[1]}", set()
    name = re.sub(r"(?i)^user\s*:\s*", "", given or "")
    return given, _users_called(caller, name) if name else set()


def span(caller: Caller, request: ReportRequest) -> tuple[datetime | None, datetime | None]:
    """The first moment that a report covers, and the first that it does not."""
    now = datetime.now(caller.zone)
    if request.until is not None and request.through is not None:
        raise RemitError("bad_request", "give `until` or `through`, not both")
    key, end = ("until", request.until) if request.through is None else ("through", request.through)
    since = None if request.since is None else read_past(request.since, "since", now)
    until = None if end is None else read_past(end, key, now)
    if until and (key == "through" or since == until) and not _TIME_OF_DAY.search(str(end)):
        day = until.astimezone(caller.zone).date()
        if until == _start_of(day, caller.zone) and day.year < date.max.year:
            until = _start_of(day + timedelta(days=1), caller.zone)
    if since and until and since > until:
        first, last = (written(each, caller.zone) for each in (since, until))
        raise RemitError("bad_request", f"since ({first}) is later than {key} ({last})")
    return since, until


def _users_called(caller: Caller, name: str) -> set[str]:
    """The user with exactly this id, or else all whose id or name it is in any letter case."""
    names = {id: user.name for id, user in (caller.roster.everyone or {caller.id: caller.user}).items()}
    if name in names or service_of(name):
        return {name}
    found = {id for id, shown in names.items() if _folded(name) in (_folded(id), _folded(shown))}
    if not found and (customer := re.fullmatch(r"(.+?) through (.+)", name, re.IGNORECASE)):
        with suppress(RemitError):  # No customer can have that id.
            return {acting_user(service, header_for(customer[1])) for service in _users_called(caller, customer[2])}
    return found


def _start_of(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)


def _folded(name: str) -> str:
    return " ".join(normalized(name).casefold().split())
