import random

from remit.actors.decisions.shortening import fitted, tokens_of, within
from remit.events.types import HistoryRecalled
from remit.events.values import Message, Recalled, ToolCall


def history(*sizes):
    return HistoryRecalled(tuple(Recalled(f"m{n}", "t1", 1, size) for n, size in enumerate(sizes)))


def told(rng):
    def text():
        return rng.choice("xü語") * rng.choice([2, 300, 20_000])

    messages = [Message("user", text())]
    for n in range(rng.choice([0, 1, 30])):
        messages += [
            Message("assistant", "", (ToolCall(str(n), "look", "{}"),)),
            Message("tool", text(), call_id=str(n)),
        ]
    return [*messages, Message("assistant", text())]


def test_a_history_never_takes_more_than_its_room_and_calls_keep_their_results():
    rng = random.Random(1)
    for _ in range(200):
        tasks, room = [told(rng) for _ in range(rng.randint(1, 6))], rng.choice([0, 200, 1000, 25_000])
        found = fitted(history(*map(tokens_of, tasks)), room)
        dropped = len(tasks) - len(found.tasks)
        assert found.left_out == (f"m{dropped - 1}" if dropped else "")
        assert sum(each.tokens for each in found.tasks) <= room
        for each, whole in zip(found.tasks, tasks[dropped:], strict=True):
            sent = within(whole, each.tokens)
            assert tokens_of(sent) <= each.tokens
            assert each.cut == (sent != whole) == any("left out here" in message.text for message in sent)
            assert [call.id for m in sent for call in m.calls] == [m.call_id for m in sent if m.role == "tool"]


def test_in_a_long_conversation_the_latest_turns_stay_whole_and_the_first_is_kept():
    found = fitted(history(20, *[1000] * 99), 25_000)
    assert len(found.tasks) == 100 and not any(each.cut for each in (found.tasks[0], *found.tasks[-3:]))
