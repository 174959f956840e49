"""A turn, a step or an approval does not read or open its whole past anew. These tests count, and do not time."""

from collections import Counter

import pytest
from support.model_server import call, say

from remit.actors.step_reader import rebuild_step
from remit.broker import subjects
from remit.broker.jetstream.streams import Streams
from remit.broker.stores.journal import Journal
from remit.events.crypto.commit import to_bytes
from remit.events.ids import TaskId
from remit.events.types import CallProposed
from remit.llm.providers.openai_request import ChatDialect

TOOLS = '''
@tool
def pay(number: int) -> str:
    """Pay an invoice."""
    return f"paid {number}"
'''


@pytest.fixture
def counts(monkeypatch):
    """How often commits are opened, single messages are read, and messages of a prompt are rendered."""
    counts = Counter()

    def count(kind, name):
        original = getattr(kind, name)

        def counted(*arguments):
            counts[name] += 1
            return original(*arguments)

        monkeypatch.setattr(kind, name, counted)

    count(Journal, "open")
    count(Streams, "next")
    count(ChatDialect, "_message")
    return counts


async def turn(team, id, objective="Go.", conversation="c"):
    await team.submit("clerk", objective, id, conversation=conversation)
    assert (await team.request("get", id=id, wait=20))["state"] == "completed"
    return str(team.requests("clerk")[-1]["messages"])


async def stored_bytes(deployment, id):
    return sum(len(to_bytes(entry.commit)) for entry in await deployment.journal.read(TaskId("me", id), None))


async def test_a_late_turn_reads_opens_and_stores_no_more_than_an_early_one(team, counts):
    team.configure({"clerk": ""})
    team.scripts["clerk"] = lambda _: say("Done.")
    deployment = (await team.here()).deployment
    used = []
    for number in range(20):
        counts.clear()
        prompt = await turn(team, f"m{number}", f"Question {number}.")
        used.append(counts["open"] + counts["next"])
    assert min(used[-3:]) <= max(used[5:8])
    assert all(f"Question {number}." in prompt for number in range(20))
    early, late = [await stored_bytes(deployment, id) for id in ("m10", "m19")]
    assert late < early + 50

    await team.request("erase", id="m7")
    fresh = await team.here(worker=False, serve=False)
    step = str(await rebuild_step(fresh.deployment, TaskId("me", "m19"), 1))
    assert [number for number in range(20) if f"Question {number}." not in step] == [7]
    prompt = await turn(team, "last")
    assert "Question 7." not in prompt
    assert "Question 8." in prompt


@pytest.mark.usefixtures("quick_erasure")
async def test_an_erased_record_leaves_the_turns_that_are_kept_open(team):
    team.configure({"clerk": 'modules = ["todo"]\ntools = { todo_list = "auto" }'})
    replies = iter([call(("todo_list", {}))])
    team.scripts["clerk"] = lambda _: next(replies, say("Done."))
    await team.here()
    record = (await team.request("record_create", module="todo", values={"title": "Call Dr Quill"}))["record"]
    await turn(team, "first")
    assert "Quill" in await turn(team, "second")
    await team.request("erase", id=record)
    assert "Quill" not in await turn(team, "third")


async def test_each_message_of_a_task_is_rendered_once_and_the_prompt_only_grows(team, counts):
    team.configure({"clerk": 'tools = { pay = "auto" }'}, TOOLS)
    team.scripts["clerk"] = [*(call(("pay", {"number": n})) for n in range(10)), say("Done.")]
    await team.here()
    await team.submit("clerk")
    await team.completed()
    *earlier, last = [request["messages"] for request in team.requests("clerk")]
    assert counts["_message"] == len(last) - 1 == 21
    assert all(messages == last[: len(messages)] for messages in earlier)


@pytest.mark.usefixtures("quick_erasure")
async def test_an_approval_opens_only_what_it_changed_and_an_erasure_takes_the_rest(team, counts):
    team.configure({"clerk": 'tools = { pay = "propose" }'}, TOOLS)
    team.scripts["clerk"] = [call(*(("pay", {"number": n}) for n in range(20))), say("Done.")]
    await team.here()
    await team.submit("clerk")
    for proposal in (await team.waiting())["proposals"][:-1]:
        await team.request("approve", id="m", proposal=proposal["id"], arguments={"number": 99})
    counts.clear()
    proposals = (await team.request("get", id="m"))["proposals"]
    assert counts["open"] < 10
    shown = [(each["state"], each["arguments"]["number"]) for each in proposals]
    assert shown == [("approved", 99)] * 19 + [("pending", 19)]

    await team.request("erase", id="m")
    assert [each["arguments"] for each in (await team.request("get", id="m"))["proposals"]] == [None] * 20


async def test_a_decision_neither_opens_the_other_proposals_nor_repeats_their_notices(team, monkeypatch):
    team.configure({"clerk": 'tools = { pay = "propose" }'}, TOOLS)
    team.scripts["clerk"] = [call(*(("pay", {"number": n}) for n in range(20))), say("Done.")]
    store, open, notices, opened = Streams.store, Journal.open, Counter(), []

    def noted_store(self, subject, data, *rest, **named):
        notices[data] += subject == subjects.NOTICE
        return store(self, subject, data, *rest, **named)

    def noted_open(self, envelope, *rest):
        opened.extend(map(type, envelope.events))
        return open(self, envelope, *rest)

    monkeypatch.setattr(Streams, "store", noted_store)
    await team.here()
    await team.submit("clerk")
    proposals = (await team.waiting())["proposals"]
    monkeypatch.setattr(Journal, "open", noted_open)
    for proposal in proposals[:10]:
        reply = await team.request("reject", id="m", proposal=proposal["id"])
    shown = [(each["state"], each["arguments"]["number"]) for each in reply["proposals"]]
    assert shown == [("rejected" if n < 10 else "pending", n) for n in range(20)]
    assert CallProposed not in opened
    assert len(+notices) == 20
    assert max(notices.values()) <= 2


async def test_a_long_task_is_kept_while_a_person_thinks_but_not_past_an_erasure(team):
    team.configure({"clerk": 'modules = ["todo"]\ntools = { todo_list = "auto", pay = "propose" }'}, TOOLS)
    team.scripts["clerk"] = [call(("todo_list", {})), call(*(("pay", {"number": n}) for n in range(32)))]
    await team.here()
    record = (await team.request("record_create", module="todo", values={"title": "Call Dr Quill"}))["record"]
    await team.submit("clerk")
    await team.waiting()
    tasks, id = (await team.here(worker=False, serve=False)).tasks, TaskId("me", "m")
    first = await tasks.load(id)
    assert "Quill" in str(first)
    tasks._recent.clear()  # As after three seconds.
    assert (await tasks.load(id)).history is first.history
    await team.request("erase", id=record)
    assert "Quill" not in str(await tasks.load(id))
