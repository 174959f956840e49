"""Adds to each decision in an audit what it was about: the call that was proposed, or the question that was asked.

All of it goes in the event's `content`, and so is missing wherever the rest of the content cannot be opened.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import json

from ..api.mission_replies import EventReply
from ..events import types as e
from ..events.crypto import commit as commits
from .projector import load_summaries
from .replies import Opener, plain
from .store import ViewStore
from .summary import MissionKey, Pointer

Item = tuple[str, str, str]
"""A user, a mission, and the id of a proposal or question in it."""

_ITEM_KEYS = {"proposal_decided": "proposal", "question_answered": "question", "outcome_settled": "question"}
_QUESTIONS = """SELECT number FROM trail INDEXED BY trail_by_mission WHERE user = ? AND mission = ?
    AND (instr(types, ' question_asked ') OR instr(types, ' outcome_unknown '))"""


def decisions_in(events: Sequence[EventReply]) -> list[tuple[Item, EventReply]]:
    """Return the decisions whose content is open, each with what it decides."""
    return [
        ((event["user"], event["mission"], event[key]), event)
        for event in events
        if (key := _ITEM_KEYS.get(event["type"])) and event["content"] is not None
    ]


def find_asked(
    store: ViewStore, decisions: Sequence[tuple[Item, EventReply]]
) -> tuple[dict[Item, Pointer], dict[int, bytes]]:
    """Return where each of these was proposed or asked, and those commits."""
    missions: dict[str, set[MissionKey]] = defaultdict(set)
    for item, event in decisions:
        missions[_ITEM_KEYS[event["type"]]].add(item[:2])
    places: dict[Item, Pointer] = {
        (summary.user, summary.id, id): proposal.at
        for summary in load_summaries(store, missions["proposal"])
        for task in summary.tasks.values()
        for id, proposal in task.proposals.items()
    }
    for key in missions["question"]:  # A summary keeps only the open questions.
        for number, data in store.commits([number for (number,) in store.rows(_QUESTIONS, key)]).items():
            for index, asked in enumerate(commits.join(commits.from_bytes(data).envelope, None)[1]):
                if isinstance(asked, e.QuestionAsked | e.OutcomeUnknown):
                    places[*key, asked.question] = (number, index)
    wanted = {item: places[item] for item, _ in decisions if item in places}
    return wanted, store.commits({number for number, _ in wanted.values()})


async def add_asked(
    opener: Opener,
    decisions: Sequence[tuple[Item, EventReply]],
    places: Mapping[Item, Pointer],
    stored: Mapping[int, bytes],
) -> None:
    """Put `proposed` and `edited`, or `question`, in the content of each decision."""
    opened = {number: await opener.open(data) for number, data in stored.items()}
    for item, event in decisions:
        if (place := places.get(item)) is None or not opened[place[0]].readable:
            continue
        content = event["content"] or {}
        match opened[place[0]].events[place[1]]:
            case e.CallProposed(content=proposed):
                # As JSON, since Python holds that True equals 1.
                before, after = (
                    json.encode(each, order="sorted") for each in (proposed.arguments, content["arguments"])
                )
                edited = content["arguments"] is not None and before != after
                event["content"] = content | {"proposed": plain(proposed), "edited": edited}
            case e.QuestionAsked(content=asked) | e.OutcomeUnknown(content=asked):
                event["content"] = content | {"question": asked.text}
            case _:
                pass
