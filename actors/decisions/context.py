"""All that a holder's decisions depend on, besides the task."""

from collections.abc import Mapping

from msgspec import Struct

from ...events.policy.rights import Rights, User
from ...events.task import Task
from ...tools.guardrail import Check, Screening
from .agent import Agent

CheckKey = tuple[str, int, int, str]


class NeedsScreeningError(Exception):
    """Guardrails are users' code and may take time, so a decision stops, and runs anew once they have spoken."""

    def __init__(self, checks: list[Check]) -> None:
        self.checks = checks


class NeedsEarlierError(Exception):
    """A decision stops, and runs anew with the situation's `earlier`."""

    def __init__(self, task: Task) -> None:
        self.task = task


class DecisionContext(Struct, frozen=True):
    agent: Agent
    user: User | None
    """The mission's owner as the roster has them now; None once they are gone from it."""
    screenings: Mapping[CheckKey, Screening]
    earlier: set[str] | None = None
    """The addresses that were given earlier in the task's conversation, once a decision has needed them."""
    given: dict[int, set[str]] = {}
    """By step, the addresses that the task was given, so that they are searched for once."""

    def rights(self, task: Task) -> Rights:
        return Rights(task.id.user, self.user, task.start.content.ceiling)

    def screened(self, checks: list[Check]) -> list[Screening]:
        if missing := [check for check in checks if key_of(check) not in self.screenings]:
            raise NeedsScreeningError(missing)
        return [self.screenings[key_of(check)] for check in checks]


def key_of(check: Check) -> CheckKey:
    return check.phase, check.step, check.number, check.text
