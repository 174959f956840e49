"""What a mission's status is to an A2A client."""

from ...api.mission_replies import Mission, ProposalReply, QuestionReply
from ...events.values import FINAL_STATES

AT_REST = FINAL_STATES | {"input_required", "auth_required"}


def awaited(mission: Mission) -> ProposalReply | QuestionReply | None:
    """The one question or proposal that the status shows. What its owner can settle here comes first."""
    pending = [each for each in mission["proposals"] if each["state"] == "pending"]

    def is_for_others(item: ProposalReply | QuestionReply) -> bool:
        approvers = item["approvers"]
        return not (approvers and approvers["owner"])

    return min([*mission["questions"], *pending], key=is_for_others, default=None)


def kind_of(item: ProposalReply | QuestionReply) -> str:
    """`proposal`, or the kind of the question."""
    return item.get("kind", "proposal")


def status_of(mission: Mission | None) -> str:
    """A short text that changes exactly when a client has something new to hear."""
    if mission is None:
        return "gone"
    item = awaited(mission)
    return f"{mission['state']} {item['id']}" if item else mission["state"]
