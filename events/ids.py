"""The ids of users, missions, tasks and actors. They appear in subjects, and so may never hold arbitrary text."""

import re
from typing import Literal

from ..base.errors import RemitError
from .values import Value

ROOT = "t1"
"""The first task of every mission. The nth child of task X is X-n."""
NOTICES = "notices"
"""In place of a task: the chain for what is said about a mission when its tasks cannot say it."""

_ID = re.compile(r"[A-Za-z0-9_-]{1,128}")
_TOKEN = re.compile(r"[^\s.*>]{1,128}")
_TASK = re.compile(r"t1(-[1-9][0-9]{0,8}){0,100}")


class TaskId(Value):
    """The full address of a task: its owner, its mission and its place in that mission's tree."""

    user: str
    mission: str
    task: str = ROOT

    def __str__(self) -> str:
        return f"{self.user}.{self.mission}.{self.task}"

    def relative(self, task: str) -> "TaskId":
        """Another task of the same mission."""
        return TaskId(self.user, self.mission, task)

    @property
    def parent(self) -> str | None:
        return parent_of(self.task)


class RecordId(Value):
    """The address of one record: its owner, its module and its id there."""

    user: str
    module: str
    record: str

    def __str__(self) -> str:
        return f"{self.module}/{self.record}"


class Actor(Value):
    """Who caused a commit, as they were known at that moment."""

    kind: Literal["user", "ai", "system"]
    id: str
    """For an agent, its name and version: `cashflow@3fa2c1d09b7e`."""
    name: str = ""
    """For display. Sealed in the journal."""


SYSTEM = Actor("system", "remit", "Remit")


def agent_actor(name: str, version: str) -> Actor:
    return Actor("ai", f"{name}@{version}", name)


def parent_of(task: str) -> str | None:
    return task.rpartition("-")[0] or None


def task_of(item: str) -> str:
    """The task that a proposal or question belongs to: `t1-2` for `t1-2.p1`."""
    return item.partition(".")[0]


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def is_task(text: str) -> bool:
    return _TASK.fullmatch(text) is not None


def is_user(text: str) -> bool:
    return _TOKEN.fullmatch(text) is not None and text.isprintable()


def checked_id(text: str, what: str = "id") -> str:
    if not is_id(text := text.strip()):
        raise RemitError("bad_request", f"{what} {text[:140]!r} is not 1 to 128 letters, digits, '_' or '-'")
    return text
