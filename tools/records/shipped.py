"""The modules that every deployment has."""

from dataclasses import field
from datetime import date, datetime
from typing import Literal

from .decorator import module, module_of


@module
class Todo:
    """The user's to-do list."""

    title: str
    done: bool = False
    due: date | None = None
    priority: Literal["low", "normal", "high"] = "normal"
    notes: str = ""
    tags: list[str] = field(default_factory=list[str])


@module
class Notes:
    """The user's notes."""

    title: str
    text: str = ""
    tags: list[str] = field(default_factory=list[str])


@module
class Calendar:
    """The user's appointments."""

    title: str
    start: datetime
    end: datetime | None = None
    all_day: bool = False
    location: str = ""
    attendees: list[str] = field(default_factory=list[str])
    notes: str = ""


@module
class Contacts:
    """The user's address book."""

    name: str
    emails: list[str] = field(default_factory=list[str])
    phones: list[str] = field(default_factory=list[str])
    organization: str = ""
    address: str = ""
    birthday: date | None = None
    notes: str = ""


SHIPPED = {found.name: found for found in map(module_of, (Todo, Notes, Calendar, Contacts))}
