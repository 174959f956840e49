"""An index from people to the missions that wait for them.

A mission is filed as its journal names its deciders, roles included. Who has a role is looked up at each query.
"""

from collections.abc import Collection, Iterable

from ..base.customers import all_customers, service_of
from ..events.policy.rights import EVERYTHING
from .store import ViewStore
from .summary import Summary


def inboxes_of(user: str, names: Iterable[str], funded: Collection[str] | None) -> list[str]:
    """List the inboxes that a user reads.

    `names` stand for the user in lists of approvers. `funded` are the owners they may top up, or None for all.
    """
    owners = [EVERYTHING] if funded is None else funded
    return [f"owner {user}", *(f"approver {name}" for name in names), *(f"funder {owner}" for owner in owners)]


def refile(store: ViewStore, mission: Summary, *, waits: bool) -> None:
    """Put a mission in the inboxes of those it waits for, and no others. Call it before its own row is written."""
    before, mission.inboxes = mission.inboxes, _due_in(mission) if waits else ()
    if before == mission.inboxes:
        return
    if before:
        store.rows("DELETE FROM inboxes WHERE user = ? AND id = ?", [mission.user, mission.id])
    store.put("inboxes", [(mission.user, mission.id, inbox, mission.created) for inbox in mission.inboxes])


def _due_in(mission: Summary) -> tuple[str, ...]:
    found = {f"owner {mission.user}"}
    for task in mission.tasks.values():
        if task.end:
            continue
        pending = [proposal for proposal in task.proposals.values() if proposal.state == "pending"]
        found |= {f"approver {name}" for item in (*pending, *task.questions.values()) for name in item.approvers.who}
        if any(question.kind == "budget" for question in task.questions.values()):
            found |= {f"funder {mission.user}", f"funder {EVERYTHING}"}
            if service := service_of(mission.user):
                found.add(f"funder {all_customers(service)}")
    return tuple(sorted(found))
