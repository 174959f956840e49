"""The `[listeners]` tables."""

import re
from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Literal

from msgspec.structs import force_setattr

from ..base.errors import suggestion
from ..base.patterns import is_pattern, overlap
from ..base.text import is_blank, quoted
from ..base.validation import Location, MismatchError
from ..events.ids import is_id
from .agents import Section
from .users import is_member_id

_RESERVED = re.compile(r"(?:remit|\$[A-Z]+|_INBOX[^.]*|_R_|\*|>)(?:\.|$)")


class ListenerSettings(Section, frozen=True):
    """One `[listeners.NAME]` table: which messages become missions, for whom, and where the results go."""

    agent: str
    user: str
    subject: str = ""
    stream: str = ""
    objective: str = "Handle this message."
    result_subject: str = ""
    start: Literal["new", "all"] = "new"
    """Where a new listener begins in a stream that already holds messages."""

    def __post_init__(self) -> None:
        for key in ("agent", "user", "subject", "stream", "result_subject"):
            force_setattr(self, key, getattr(self, key).strip())


def check_listeners(listeners: Mapping[str, ListenerSettings], users: Collection[str]) -> None:
    """Raise MismatchError for a table that cannot work. Its agent may be in another process's file."""
    for name, listener in listeners.items():
        location = ("listeners", name)
        for key, value in {(): name, ("agent",): listener.agent, ("user",): listener.user}.items():
            if not is_id(value) or (not key and len(value) > 64):
                raise MismatchError((*location, *key), "a name here is 1 to 64 of A-Z, a-z, 0-9, _ and -")
        if users and listener.user not in users and not is_member_id(listener.user):
            problem = f"there is no user {quoted(listener.user)}; {suggestion(listener.user, users)}"
            raise MismatchError((*location, "user"), problem)
        if is_blank(listener.objective):
            raise MismatchError((*location, "objective"), "it is blank")
        _check_source(listener, location)
    feeds = {
        name: [other for other, each in listeners.items() if overlap(listener.result_subject, each.subject)]
        for name, listener in listeners.items()
        if listener.result_subject
    }
    try:
        TopologicalSorter(feeds).prepare()
    except CycleError as error:
        loop = error.args[1][::-1]
        problem = f"each result would start another mission, without end: {' -> '.join(loop)}"
        raise MismatchError(("listeners", loop[0], "result_subject"), problem) from None


def _check_source(listener: ListenerSettings, location: Location) -> None:
    if not (listener.subject or listener.stream):
        raise MismatchError(location, 'give a `subject`, such as "orders.>", or a `stream`')
    if re.search(r"[\s.*>/\\]|^(?:OBJ_)?REMIT_(?!LISTENER_)", listener.stream):
        raise MismatchError((*location, "stream"), "expected the name of a stream that is not Remit's own")
    for key in ("subject", "result_subject"):
        if (subject := getattr(listener, key)) and not is_pattern(subject):
            raise MismatchError((*location, key), f"{quoted(subject)} is no NATS subject, such as orders.new")
        if _RESERVED.match(subject) and not (key == "subject" and listener.stream):
            raise MismatchError((*location, key), "it must begin with a word that is not Remit's or NATS's own")
    if {"*", ">"} & set(listener.result_subject):
        raise MismatchError((*location, "result_subject"), "a subject to publish on has no wildcard")
