"""What a mission's status is to an A2A client."""

from ...base.json import Json
from ...events.values import FINAL_STATES

AT_REST = FINAL_STATES | {"input_required", "auth_required"}


def awaited(mission: Json) -> Json | None:
    """The one question or proposal that the status shows. What its owner can settle here comes first."""
    pending = [each | {"kind": "proposal"} for each in mission["proposals"] if each["state"] == "pending"]

    def is_for_others(item: Json) -> bool:
        approvers = item["approvers"]
        return not (approvers and approvers["owner"])

    return min([*mission["questions"], *pending], key=is_for_others, default=None)


def status_of(mission: Json | None) -> str:
    """It changes exactly when a client has something new to hear."""
    if mission is None:
        return "gone"
    item = awaited(mission)
    return f"{mission['state']} {item['id']}" if item else mission["state"]
