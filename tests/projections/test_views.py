import asyncio
import json
from datetime import datetime

import pytest
from support.journals import PERSON, TRACE_ID, Script, deployed

from remit.base.errors import RemitError
from remit.broker import subjects
from remit.events import types as e
from remit.events.content import Asked, Decision, Text
from remit.events.fold import fold
from remit.events.values import FileRef
from remit.projections.views import Views


def items_of(mission):
    return [*mission["proposals"], *mission["questions"]]


async def pages(query, *arguments, **filters):
    found, after = [], None
    while True:
        page, after = await query(*arguments, after=after, **filters)
        assert len(page) <= filters["limit"]
        found += page
        if after is None:
            return found


@pytest.mark.every_server
async def test_a_delegated_mission_from_start_to_end(deployment, views):
    async def state():
        return (await views.mission("me", "q4"))["state"]

    assert await views.mission("me", "q4") is None
    root = await Script(deployment, "q4").start()
    assert await state() == "submitted"
    await root.claim()
    await root.add(e.ModelFailed(1, "lost", 100), e.ModelRequested(1, 100))
    assert await state() == "working"
    child = await (await root.delegate()).propose()
    assert await state() == "input_required"
    await child.add(e.ProposalDecided("t1-1.p1", "send_reminder", "approved", Decision("", {"invoice": "INV-8"})))
    assert await state() == "working"
    await child.end("failed", "model_error")
    await root.end(text="Done", data={"n": 2}, artifacts=(FileRef("a.csv", "text/csv", 3, "hash", "a,b"),))

    mission = json.loads(json.dumps(await views.mission("me", "q4")))
    assert datetime.fromisoformat(mission.pop("created")) < datetime.fromisoformat(mission.pop("updated"))
    asked, decision = mission["proposals"][0].pop("asked"), mission["proposals"][0].pop("decision")
    assert asked < decision["at"] and decision["proposed"] == {"invoice": "INV-7"}
    assert mission == {
        "id": "q4", "agent": "cashflow", "user": "me", "state": "completed", "conversation": None, "error": None,
        "title": "A title", "objective": "Find overdue invoices", "trace_id": TRACE_ID, "questions": [],
        "usage": {"tokens": 130, "input_tokens": 20, "output_tokens": 10, "cost": 0}, "retries": 0,
        "double_writes": [],
        "left_out": [],
        "result": {"text": "Done", "data": {"n": 2}, "truncated": False, "partial": False, "citations": [],
                   "artifacts": [{"name": "a.csv", "media_type": "text/csv", "size": 3}]},
        "tasks": [
            {"id": "t1", "agent": "cashflow", "parent": None, "hop": 0, "state": "completed",
             "objective": "Find overdue invoices", "steps": 1, "error": None},
            {"id": "t1-1", "agent": "todo", "parent": "t1", "hop": 1, "state": "failed",
             "objective": "Add a reminder", "steps": 1, "error": {"code": "model_error", "message": ""}},
        ],
        "proposals": [
            {"id": "t1-1.p1", "task": "t1-1", "agent": "todo", "chain": ["cashflow", "todo"], "tool": "send_reminder",
             "arguments": {"invoice": "INV-8"}, "rationale": "It is late", "state": "approved", "later": False,
             "yours": False,
             "expires": "2033-05-18T03:33:20.000000Z", "reason": "", "approvers": {"who": [], "owner": True}},
        ],
    }  # fmt: skip
    assert await views.mission("you", "q4") is None


async def test_questions_open_and_close_as_in_the_fold(deployment, views):
    root = await (await Script(deployment, "m").start()).claim()
    steps = [
        (root.replied("ask", "pay"), e.QuestionAsked("1.1", "t1.q1", Asked("Which?"))),
        (e.CallStarted("1.2", "pay", "write", 1), e.OutcomeUnknown("1.2", "pay", "t1.q2", "timeout", Text("Paid?"))),
        (e.QuestionAnswered("t1.q1", Text("Both")), e.CallFinished("1.1", "ask", "ok")),
        (e.OutcomeSettled("t1.q2", "pay", "run_again"),),
        (e.CallStarted("1.2", "pay", "write", 2), e.OutcomeUnknown("1.2", "pay", "t1.q3", "timeout", Text("Now?"))),
        (e.CallFinished("1.2", "pay", "ok", 2),),
    ]
    for events in steps:
        await root.add(*events)
        entries = await deployment.journal.read(root.id, await root.key())
        task = fold(root.id, None, [event for entry in entries for event in entry.events], 0)
        mission = await views.mission("me", "m")
        assert mission["state"] == task.state
        assert [(q["id"], q["kind"], q["text"]) for q in mission["questions"]] == [
            (q.id, q.kind, q.text) for q in task.questions.values() if q.open
        ]


async def test_an_ended_root_voids_what_waits_below_it(deployment, views):
    root = await Script(deployment, "m").start()
    await (await root.delegate()).propose()
    asker = await root.delegate(number=2)
    await asker.add(asker.replied("ask"), e.QuestionAsked("1.1", "t1-2.q1", Asked("Which?")))
    assert [item["id"] for item in (await views.waiting(["owner me"], items_of))[0]] == ["t1-1.p1", "t1-2.q1"]
    await root.end("canceled", "canceled", text="Half an answer")
    mission = await views.mission("me", "m")
    assert (mission["state"], mission["result"]["text"]) == ("canceled", "Half an answer")
    assert (mission["proposals"][0]["state"], mission["questions"]) == ("voided", [])
    assert await views.waiting(["owner me"], items_of) == ([], None)


async def test_a_rejected_mission_names_its_cause(deployment, views):
    root = Script(deployment, "m")
    await root.add(root.started(), e.TaskEnded("rejected", "bad_json", e.TaskResult(error="not JSON")))
    mission = await views.mission("me", "m")
    assert (mission["state"], mission["result"]) == ("rejected", None)
    assert mission["error"] == {"code": "bad_json", "message": "not JSON"}


async def test_waiting_is_woken_by_any_change(deployment, views):
    seen = asyncio.Queue()

    def until(mission):
        seen.put_nowait(mission and mission["state"])
        return mission and mission["state"] == "completed"

    waiter = asyncio.create_task(views.wait("me", "m", until, 600))
    root = Script(deployment, "m")
    for state, change in ((None, root.start), ("submitted", root.claim), ("working", root.end)):
        assert await asyncio.wait_for(seen.get(), 30) == state
        await change()
    assert (await asyncio.wait_for(waiter, 30))["state"] == "completed"
    assert (await views.wait("me", "m", lambda _: False, 0.05))["state"] == "completed"
    assert await views.wait("me", "other", bool, 0.05) is None


async def test_lists_are_newest_first_filtered_and_private(deployment, views):
    for n in range(9):
        root = await Script(deployment, f"m{n}", agent="todo" if n % 3 else "cashflow").start()
        await (root.end() if n % 2 else root.claim())
    await Script(deployment, "theirs", user="you").start()

    async def listed(**filters):
        return [int(mission["id"][1:]) for mission in await pages(views.missions, "me", limit=2, **filters)]

    assert await listed() == [8, 7, 6, 5, 4, 3, 2, 1, 0]
    assert await listed(state="completed") == [7, 5, 3, 1]
    assert await listed(agent="cashflow") == [6, 3, 0]
    assert await listed(agent="cashflow", state="working") == [6, 0]


@pytest.mark.parametrize("limit", [1, 2, 100])
async def test_all_that_waits_is_paged(deployment, views, limit):
    for user, mission in (("me", "a"), ("you", "b"), ("me", "c"), ("me", "d")):
        root = await Script(deployment, mission, user).start()
        await (await root.propose()).propose(2)
    found = await pages(views.waiting, ["owner me", "owner you"], items_of, limit=limit)
    everyone = [(item["owner"], item["mission"], item["id"]) for item in found]
    owners = (("me", "a"), ("you", "b"), ("me", "c"), ("me", "d"))
    assert everyone == [(*mission, id) for mission in owners for id in ("t1.p1", "t1.p2")]
    assert [item["mission"] for item in await pages(views.waiting, ["owner you"], items_of, limit=limit)] == ["b", "b"]


async def test_log_and_audit(deployment, views):
    root = await (await (await Script(deployment, "m").start()).claim()).call()
    child = await (await root.delegate()).propose()
    await child.add(e.ProposalDecided("t1-1.p1", "send_reminder", "rejected", Decision("Too soon")), actor=PERSON)
    await Script(deployment, "theirs", user="you").complete()

    log, after = await views.log("me", "m")
    assert (len(log), after) == (16, None)
    assert await pages(views.log, "me", "m", limit=1) == log
    assert (await views.log("me", "m", after=log[3]["cursor"]))[0] == log[4:]
    assert log[-1] | {"time": "", "cursor": ""} == {
        "time": "", "cursor": "", "user": "me", "mission": "m", "task": "t1-1", "position": 4, "agent": "todo",
        "type": "proposal_decided", "actor": {"kind": "user", "id": "me", "name": "Display Name"}, "hop": 1,
        "trace_id": TRACE_ID, "proposal": "t1-1.p1", "tool": "send_reminder", "state": "rejected",
        "content": {"feedback": "Too soon", "arguments": None},
    }  # fmt: skip

    async def types(user="me", **filters):
        return [event["type"] for event in await pages(views.audit, user and {user}, limit=2, **filters)]

    assert await types() == await types(None, mission="m") == [event["type"] for event in log]
    assert await types(actor="user") == await types(actor="me") == ["task_started", "proposal_decided"]
    assert await types(actor="todo") == await types(actor="todo@v1") == (await types(agent="todo"))[:-1] != []
    assert await types(actor="User: me") == await types(actor="me")
    assert await types(actor="ai:todo") == await types(actor="todo") and await types(actor="user:todo") == []
    assert await types(tool="overdue") == ["call_started", "call_finished"]
    assert await types(None, tool="overdue", type="call_started") == ["call_started"] * 2
    assert await types(None, tool="overdue", type="model_requested") == await types(tool="over") == []
    since, until = (datetime.fromisoformat(log[n]["time"]) for n in (1, 5))
    assert await types(since=since, until=until) == [event["type"] for event in log[1:5]]
    (delegated,), _ = await views.audit({"me"}, tool="delegate")
    assert (delegated["agent"], delegated["target_agent"]) == ("cashflow", "todo")


@pytest.mark.parametrize("after", ["nonsense", "é", "W10", "WyJsb2ciLDEsMiwzXQ", "WyJsaXN0IiwtMSwiYSJd"])
async def test_a_foreign_cursor_is_refused(views, after):
    with pytest.raises(RemitError, match="'after' is not"):
        await views.missions("me", after=after)


async def test_no_content_rests_in_the_files(deployment, views, home):
    root = await (await (await Script(deployment, "m").start()).claim()).call()
    await (await root.propose()).end(text="x" * 900_000 + "All done")
    assert (await views.mission("me", "m"))["result"]["text"].endswith("All done")
    resting = b"".join(file.read_bytes() for file in home.path.glob("views*"))
    assert b"send_reminder" in resting
    for secret in ("Find overdue", "A title", "Display Name", "INV-7", "It is late", "Two invoices", "All done"):
        assert secret.encode() not in resting


async def test_without_its_key_a_mission_keeps_only_its_envelopes(deployment, nats_server, home):
    await Script(deployment, "m").complete()
    await deployment.streams.manage(f"STREAM.PURGE.{subjects.KEYS}", {"filter": subjects.mission_key("me", "m")})
    async with deployed(nats_server, home) as later, Views(later, home) as views:
        mission, (log, _) = await views.mission("me", "m"), await views.log("me", "m")
    assert (mission["state"], mission["objective"], mission["result"]) == ("completed", "", None)
    assert [event["content"] for event in log] == [None] * 8
