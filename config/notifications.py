"""The `[notifications]` tables."""

import os
from collections.abc import Iterable, Mapping
from typing import Literal

from ..base.errors import RemitError
from ..base.validation import MismatchError
from ..events.ids import is_id
from .agents import Section
from .users import check_people

Occasion = Literal["waiting", "completed", "failed", "canceled"]


class NotificationSettings(Section, frozen=True):
    """One `[notifications.NAME]` table: a service that people read, and what it is told for whom."""

    url_env: str
    """The variable that holds its Apprise URL, which has a password or a token in it."""
    who: tuple[str, ...] = ("*",)
    on: tuple[Occasion, ...] = ("waiting", "failed")
    content: bool = False

    def url(self) -> str:
        """Only the processes that send need it. Raises RemitError."""
        if url := os.environ.get(self.url_env.strip(), "").removeprefix("\ufeff").strip():
            return url
        raise RemitError("config", f"{self.url_env.strip()} is not set; it holds the URL of a notification service")


def check_notifications(tables: Mapping[str, NotificationSettings], users: Iterable[str], roles: Iterable[str]) -> None:
    for name, table in tables.items():
        if not is_id(name):
            raise MismatchError(("notifications", name), "a name here is 1 to 128 of A-Z, a-z, 0-9, _ and -")
        if not table.url_env.strip().isidentifier():  # It is not repeated, since it may be the secret itself.
            raise MismatchError(("notifications", name, "url_env"), "expected the name of an environment variable")
        check_people(table.who, users, roles, ("notifications", name, "who"))
