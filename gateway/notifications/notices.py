"""What the webhook and the notifications for people share: whom a notice is for, and when to try again."""

import random

from ...actors.messaging.outbox import Notice
from ...api.mission_replies import Mission
from ...base.json import Json
from ...events.policy.rights import Approvers, Roster

_WAITS_SECONDS = (1, 5, 30, 120, 600, 1800, 3600)


def deciders(notice: Notice, roster: Roster) -> list[str]:
    """The users who may settle what the notice is about."""
    everyone = sorted({*roster.everyone, notice.to.user})
    return [user for user in everyone if may_decide(user, notice.to.user, notice.kind, notice.approvers, roster)]


def may_decide(user: str, owner: str, kind: str, approvers: Approvers, roster: Roster) -> bool:
    if (known := roster.get(user)) and known.scope.read_only:
        return False
    return roster.may_fund(user, owner) if kind == "budget" else roster.may_approve(user, owner, approvers)


def waiting_item(id: str, mission: Mission | None) -> Json | None:
    """The proposal or question, unless it has been settled since."""
    items: list[Json] = [{**each} for each in (*mission["proposals"], *mission["questions"])] if mission else []
    return next((item for item in items if item["id"] == id and item.get("state") in (None, "pending")), None)


def retry_seconds(failures: int) -> float:
    return _WAITS_SECONDS[min(failures, len(_WAITS_SECONDS)) - 1] * random.uniform(0.8, 1.2)  # noqa: S311
