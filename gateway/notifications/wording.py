"""What a notification says."""

import re
from typing import NamedTuple
from urllib.parse import quote

from msgspec import json

from ...actors.schedules.alarms import PAUSED_NOTICE
from ...api.mission_replies import Mission
from ...base.json import Json
from ...events.policy.rights import Roster
from .queueing import Notification

_CONTENT_CHARS = 1000
_MOST_NAMED = 5
_WAITS = {
    "proposal": "needs approval",
    "question": "has a question",
    "outcome_unknown": "needs to know whether a call took effect",
    "guardrail": "is held by a guardrail",
    "budget": "needs a top-up",
    "parked": "is parked",
}
_ENDS = {"completed": "has finished", "failed": "has failed", "rejected": "was rejected", "canceled": "was canceled"}
_LOOK_ALIKES = str.maketrans("<>[]@`", "\u2039\u203a\uff3b\uff3d\uff20\u02cb")
"""Chat services make links and mentions of these characters, and no escape works in all of them."""


class Words(NamedTuple):
    """A notification as it is read. Its title never holds content."""

    title: str
    body: str


def words_for(
    notification: Notification, mission: Mission, item: Json | None, roster: Roster, console: str, *, content: bool
) -> Words:
    """`item` is the proposal or question that waits, if one does."""
    owner, agent = roster.actor(notification.owner).name, (item or mission)["agent"]
    about, page, said = f"Mission {mission['id']} of {owner}", f"missions/{mission['id']}", ""
    if notification.kind == PAUSED_NOTICE:
        title, page = f"Schedule {notification.item} is paused", f"schedules/{notification.item}"
        lines = [f"Schedule {notification.item} of {owner} was paused, because its runs keep failing."]
    elif item:
        waits = _WAITS.get(notification.kind, "waits") + (f" for {item['tool']}" if item.get("tool") else "")
        names = [roster.actor(each).name for each in notification.people]
        more = f" or {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        title, lines = (
            f"{agent} {waits}",
            [f"{about} waits for {' or '.join(names[:_MOST_NAMED])}{more}: {agent} {waits}."],
        )
        lines += [f"It expires at {item['expires'][:16].replace('T', ' ')} UTC."] if item.get("expires") else []
        said = json.encode(item["arguments"]).decode() if item.get("arguments") else item.get("text")
    else:
        error, result, end = mission["error"], mission["result"], _ENDS[notification.kind]
        title, cause = f"{agent} {end}", f" ({error['code']})" if error and notification.kind != "canceled" else ""
        lines, said = [f"{about} {end}{cause}."], error["message"] if error else result and result["text"]
    link = f"{console}/#/{page}?owner={quote(notification.owner, safe='')}"
    # The link comes first, so that no content can pass for it.
    quoted = [f"It says: {_inert(said)}"] if content and said else []
    return Words(f"Remit: {title}", "\n\n".join([*map(_inert, lines), link, *quoted]))


def _inert(text: str) -> str:
    line = " ".join("".join(each if each.isprintable() else " " for each in text[: _CONTENT_CHARS + 1]).split())
    line = re.sub(r"(?<=\w):(?=//)", "\uff1a", line).translate(_LOOK_ALIKES)
    return line[:_CONTENT_CHARS] + "…" * (len(text) > _CONTENT_CHARS)
