"""Fitting the earlier tasks of a conversation into the tokens that a prompt has for them.

`show --step` rebuilds past prompts with this code, so what it gives is as fixed as a stored format.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from ...events.reading import NO_ROOM, not_shown
from ...events.types import HistoryRecalled
from ...events.values import Attachment, Message, estimate_tokens

_GAP = "\n[The middle of this text is left out here, for lack of room.]\n"
_NO_CALLS = "\n\n[The tool calls and results that followed are left out here, for lack of room.]"
_TOO_MANY = "one request holds no more, so read it again if you need it"
_MOST_ATTACHMENTS, _MOST_BYTES, _MOST_PAGES = 20, 14_000_000, 100
_FRAMING = 8
_LEAST_OF_A_TASK = 160
_LEAST_OF_A_RESULT = 60
"""In tokens, like every size here."""


def tokens_of(messages: Iterable[Message]) -> int:
    return sum(map(_tokens, messages))


def _tokens(message: Message) -> int:
    text = message.text + "".join(call.name + call.arguments for call in message.calls)
    return estimate_tokens(text) + _FRAMING + sum(each.tokens for each in message.attachments)


def without(message: Message, is_left_out: Callable[[Attachment], bool], why: str) -> Message:
    """Take some attachments from a message, and tell the model why."""
    if not (gone := [each for each in message.attachments if is_left_out(each)]):
        return message
    text = message.text + "".join(not_shown(each.name, why) for each in gone)
    return replace(message, text=text, attachments=tuple(each for each in message.attachments if each not in gone))


def within_one_request(messages: Sequence[Message]) -> list[Message]:
    """Leave out the oldest attachments that are past what providers take in one request."""
    kept, count, size, pages = list[Message](), 0, 0, 0
    for message in reversed(messages):
        gone = list[Attachment]()
        for each in message.attachments:
            count, size, pages = count + 1, size + each.size, pages + each.pages
            if count > _MOST_ATTACHMENTS or size > _MOST_BYTES or pages > _MOST_PAGES:
                gone.append(each)
        kept.append(without(message, gone.__contains__, _TOO_MANY) if gone else message)
    return kept[::-1]


def fitted(recalled: HistoryRecalled, room: int) -> HistoryRecalled:
    """Fit the earlier tasks into the room.

    Long tasks are shortened before any is left out, and the later a task is, the more of it stays.
    """
    if sum(each.tokens for each in recalled.tasks) <= room:
        return recalled
    kept, needed, left_out = recalled.tasks[:0], 0, recalled.left_out
    for each in reversed(recalled.tasks):
        needed += min(each.tokens, _LEAST_OF_A_TASK if kept else max(room // 2, _LEAST_OF_A_TASK))
        if needed > room:
            left_out = each.mission
            break
        kept = (each, *kept)

    def shares(latest: int) -> list[int]:
        return [min(each.tokens, max(latest // (len(kept) - n), _LEAST_OF_A_TASK)) for n, each in enumerate(kept)]

    latest = bisect_right(range(max(room, 0) * len(kept) + 1), room, key=lambda most: sum(shares(most))) - 1
    tasks = (
        replace(each, tokens=share, cut=True) if share < each.tokens else each
        for each, share in zip(kept, shares(latest), strict=True)
    )
    return replace(recalled, tasks=tuple(tasks), left_out=left_out)


def fitted_in_stages(recalled: HistoryRecalled, room: int) -> HistoryRecalled:
    """Fit the earlier tasks into the room so that most turns only add to what the turn before them was given.

    It goes through the conversation from its start, and frees a third of the room whenever that is full. Until it is
    full again the prompt begins the same, and is read from the provider's cache.
    """
    so_far, used = replace(recalled, tasks=()), 0
    for each in recalled.tasks:
        so_far, used = replace(so_far, tasks=(*so_far.tasks, each)), used + each.tokens
        if used > room:
            freed = fitted(so_far, room * 2 // 3)
            so_far = freed if freed.tasks else fitted(so_far, room)
            used = sum(kept.tokens for kept in so_far.tasks)
    return so_far


def within(messages: Sequence[Message], tokens: int) -> list[Message]:
    """Cut one task's messages to so many tokens. What the user said and was answered is cut last."""
    if not messages or tokens_of(messages) <= tokens:
        return [*messages]
    if any(each.attachments for each in messages):
        return within([without(each, lambda _: True, NO_ROOM) for each in messages], tokens)
    first, *steps, last = messages
    room = tokens - tokens_of([first, last, *(replace(each, text="") for each in steps)])
    if steps and room >= sum(min(estimate_tokens(each.text), _LEAST_OF_A_RESULT) for each in steps):
        texts = shared([each.text for each in steps], room)
        return [first, *(replace(each, text=text) for each, text in zip(steps, texts, strict=True)), last]
    note = _NO_CALLS if steps else ""
    asked, answer = shared([first.text, last.text], tokens - 2 * _FRAMING - estimate_tokens(note))
    return [replace(first, text=asked + note), replace(last, text=answer)]


def shared(texts: Sequence[str], tokens: int) -> list[str]:
    """Cut the texts to so many tokens together. The longest lose their middles."""
    sizes = [*map(estimate_tokens, texts)]
    most = bisect_right(range(max(tokens, 0) + 1), tokens, key=lambda most: sum(min(most, n) for n in sizes)) - 1
    return [text if size <= most else _cut(text, most) for text, size in zip(texts, sizes, strict=True)]


def _cut(text: str, tokens: int) -> str:
    data, size = text.encode(), max((tokens - 1) * 3 - len(_GAP), 0)
    start, end = data[: size - size // 3], data[len(data) - size // 3 :]
    return start.decode(errors="ignore") + _GAP + end.decode(errors="ignore")
