import asyncio
import json
import time

from msgspec.structs import replace
from support.model_server import call, fail, say
from support.team import eventually

from remit.actors.admin.retention import Retention
from remit.actors.history import HistoryLoader
from remit.events.ids import TaskId
from remit.events.types import TaskQueued

TOOLS = """
from remit import Verdict, guardrail

@tool(effect="read")
def look() -> str:
    "Look it up."
    record("look")
    return "The code is 4711."

@tool
def pay() -> str:
    "Pay."
    return "paid"

@guardrail("before_model")
def discreet(check):
    return Verdict.redact(check.text.replace("4711", "****"), "a code") if "4711" in check.text else None
"""
TABLE = 'tools = { look = "auto", pay = "propose" }\n'


def said(request):
    return [message.get("content") or "" for message in request["messages"][1:]]


def by_last_message(request):
    last = said(request)[-1]
    if last.startswith("Use "):
        return call((last.split()[1], {}))
    return say(next((text for text in said(request) if "4711" in text), "I do not know.") if last == "Code?" else "OK")


async def test_a_follow_up_is_answered_from_an_earlier_tool_result_until_that_is_removed(team):
    team.configure({"a": TABLE, "b": TABLE}, TOOLS)
    team.scripts = {"a": by_last_message, "b": by_last_message}
    runtime, _ = await team.pair()

    async def ask(id, objective="Code?", agent="a", conversation="c", user="me", **more):
        await team.submit(agent, objective, id, conversation=conversation, user=user, **more)
        return (await team.completed(id, user))["result"]["text"]

    await ask("first", "Use look", untrusted=True)
    assert await ask("second") == "The code is 4711."
    sent = said(team.requests("a")[-1])
    assert sent == ["Use look", "", "The code is 4711.", "OK", "Code?"] and team.ledger == [["look"]]
    shown = json.loads(await team.document("step", id="second", step=1))["prompt"]
    assert [message["text"] for message in shown["messages"]] == sent
    assert (await team.events("history_recalled", "second"))[0]["untrusted"]
    for id, other in {"x": {"agent": "b"}, "y": {"conversation": "d"}, "z": {"user": "ann"}}.items():
        assert await ask(id, **other) == "I do not know."

    await ask("one", "Use look", conversation="e")
    await ask("two", "Thanks", conversation="e")
    assert await Retention(runtime.deployment, time.time_ns() // 1000).remove([TaskId("me", "one")])
    assert await ask("three", conversation="e") == "I do not know."
    assert "4711" not in json.dumps(await team.events(id="two"))


async def test_follow_ups_run_in_the_order_published_and_wait_without_a_slot(team):
    team.configure({"a": TABLE + "concurrency = 1"}, TOOLS)
    team.scripts = {"a": by_last_message}
    await team.pair()
    objectives = ["Use pay", *(f"Then {n}" for n in range(1, 8))]
    for n, objective in enumerate(objectives):
        body = {"id": f"m{n}", "objective": objective, "conversation": "c"}
        await team.nats.publish("remit.agent.a.mission.me", json.dumps(body).encode())
    await team.waiting("m0")
    await eventually(lambda: _is_queued(team, "m7"))
    await team.request("cancel", id="m3")
    await team.submit("a", id="other")
    await team.completed("other")
    assert (await team.request("get", id="m4"))["state"] == "submitted"

    await team.request("approve", id="m0", proposal="t1.p1")
    await team.completed("m7")
    asked = [message["content"] for message in team.requests("a")[-1]["messages"] if message["role"] == "user"]
    assert asked == [each for each in objectives if each != "Then 3"]


async def _is_queued(team, id):
    return any(event["type"] == "task_queued" for event in (await team.request("log", id=id)).get("events", ()))


async def test_a_long_turn_is_shortened_and_a_short_one_kept_and_both_are_told(team):
    team.configure({"a": "", "b": 'guardrails = ["discreet"]'}, TOOLS)
    team.scripts = {"a": by_last_message, "b": by_last_message}
    await team.here()
    for agent, text in {"a": "Start. " + "filler " * 23_000 + "End.", "b": "Größe 4711 " * 12_000}.items():
        for n, objective in enumerate(["I am allergic to nuts", text, "What may I eat?"]):
            await team.submit(agent, objective, f"{agent}{n}", conversation="c", limits={"tokens": 100_000})
            mission = await team.completed(f"{agent}{n}")
        nuts, _, long, answer, question = sent = said(team.requests(agent)[-1])
        assert (nuts, answer, question) == ("I am allergic to nuts", "OK", "What may I eat?")
        assert "is left out here" in long and 47_000 < len(long.encode()) < 50_000 and "4711" not in long
        assert long[:5] == text[:5] and (agent == "b" or long.endswith("End."))
        shown = json.loads(await team.document("step", id=mission["id"], step=1))["prompt"]
        assert [message["text"] for message in shown["messages"]] == sent
        (note,) = mission["left_out"]
        assert note["kind"] == "parts_of_turns" and f"mission {agent}1" in note["message"]
    assert "saw only a part of an earlier turn" in (await team.remit("run", "a", "And?", "--conversation", "c"))[2]


async def test_turns_steps_and_results_that_do_not_fit_the_window_are_reported(team):
    long = '@tool(effect="read")\ndef read(size: int) -> str:\n    "Read."\n    return "x" * size'
    team.configure({"a": "", "b": 'tools.read = "auto"'}, long, model="context_window = 1200")
    team.scripts = {"a": by_last_message}
    await team.here()
    for n in range(6):
        await team.submit("a", f"{n} " * 450, f"m{n}", conversation="c")
    told = {each["kind"]: each["message"] for each in (await team.completed("m5"))["left_out"]}
    first, *_, last = sent = said(team.requests("a")[-1])
    assert first.startswith("[The start of this conversation is left out") and last.split() == ["5"] * 450
    assert f"mission m{4 - len(sent) // 2} or any turn before it" in told["turns"] and "m4" in told["parts_of_turns"]

    replies = iter([*(call(("read", {"size": size})) for size in (900, 900, 900, 9000)), say("OK")])
    team.scripts["b"] = lambda _: next(replies)
    await team.submit("b")
    assert [each["kind"] for each in (await team.completed())["left_out"]] == ["steps", "parts_of_results"]


async def test_an_excerpt_and_a_withheld_text_are_reported_also_after_a_handoff(team):
    strict = '@guardrail("before_model")\ndef strict(c):\n    return Verdict.block("no") if "4711" in c.text else None'
    long = '@tool(effect="read")\ndef read() -> str:\n    "Read."\n    return "4711 " * 10_000'
    agents = {"a": 'tools.read = "auto"\nhandoffs.b = "auto"', "b": 'guardrails = ["strict"]'}
    team.configure(agents, f"{TOOLS}\n{strict}\n{long}")
    team.scripts = {"a": [call(("read", {})), call(("handoff", {"agent": "b"}))], "b": lambda _: say("OK")}
    await team.here()
    await team.submit("a")
    told = [(each["task"], each["kind"]) for each in (await team.completed())["left_out"]]
    assert told == [("t1", "parts_of_results"), ("t1-1", "withheld")]


async def test_a_handoff_passes_the_conversation_on(team):
    router = TABLE + 'handoffs = { billing = "auto", sales = "deny" }'
    team.configure(
        {"router": router, "billing": 'description = "Bills"\nguardrails = ["discreet"]\nhandoffs.router = "auto"'},
        TOOLS,
    )
    billing = ("handoff", {"agent": "Billing", "reason": "It is about a bill."})
    team.scripts = {
        "router": [call(("look", {}), billing), call(("handoff", {"agent": "sales"})), call(billing)],
        "billing": lambda _: say("Refunded."),
    }
    await team.pair()
    await team.submit("router", "My bill is wrong.", conversation="c", limits={"tokens": 20_000})
    mission = await team.completed()
    assert mission["result"]["text"] == "Refunded." and [t["agent"] for t in mission["tasks"]] == ["router", "billing"]
    assert "only call" in team.results("router")[1] and "may not hand off" in team.results("router")[2]
    assert "- billing: Bills" in team.requests("router")[0]["tools"][-1]["function"]["description"]
    seen = said(team.requests("billing")[0])
    assert "The code is ****." in seen and seen[-1].endswith("to you. It is about a bill.")
    spent = sum(
        e["usage"]["input_tokens"] + e["usage"]["output_tokens"] for e in (await team.events("model_replied"))[:3]
    )
    assert (await team.events("task_delegated"))[0]["limits"]["tokens"] == 20_000 - spent

    team.scripts["billing"] = lambda _: fail(400)
    await team.submit("router", "And the other one?", "next", conversation="c")
    assert (await team.ended("next"))["error"]["code"].startswith("model_")
    seen = said(team.requests("billing")[-1])
    assert len(team.requests("router")) == 3 and "Refunded." in seen and "4711" not in "".join(seen)


async def test_a_queue_longer_than_what_is_kept_still_runs_in_order(team, monkeypatch):
    monkeypatch.setattr("remit.actors.history.KEPT", 2)
    team.configure({"a": TABLE}, TOOLS)
    team.scripts = {"a": by_last_message}
    await team.here()
    for n, objective in enumerate(["Use pay", *"123456"]):
        await team.submit("a", objective, f"m{n}", conversation="c")
        if n in (1, 2):
            await team.request("cancel", id=f"m{n}")
    for n in range(3, 7):
        await eventually(lambda n=n: _is_queued(team, f"m{n}"))
    await team.waiting("m0")
    await team.request("approve", id="m0", proposal="t1.p1")
    await team.completed("m6")
    assert [said(request)[-1].split("\n")[-1] for request in team.requests("a")] == ["Use pay", "paid", *"3456"]
    first, *rest = said(team.requests("a")[-1])
    assert "is left out" in first and [first[-1], *rest] == ["4", "OK", "5", "OK", "6"]


async def test_guardrails_see_the_arguments_of_recalled_calls(team):
    team.configure({"a": 'handoffs.b = "auto"', "b": 'guardrails = ["discreet"]'}, TOOLS)
    team.scripts = {
        "a": [call(("look", {"code": "4711"})), call(("handoff", {"agent": "b"}))],
        "b": lambda _: say("OK"),
    }
    await team.here()
    await team.submit("a")
    await team.completed()
    calls = [each for message in team.requests("b")[0]["messages"] for each in message.get("tool_calls", ())]
    assert [json.loads(each["function"]["arguments"]) for each in calls] == [{"code": "****"}]


async def test_a_follower_that_is_looking_again_does_not_miss_the_end(team, monkeypatch):
    team.configure({"a": TABLE}, TOOLS)
    team.scripts = {"a": by_last_message}
    await team.here()
    find, looks = HistoryLoader.find, []

    async def find_slowly(self, task, agent):
        if isinstance(found := await find(self, task, agent), TaskQueued):
            looks.append(found)
            if len(looks) == 1:
                return replace(found, until=time.time_ns() // 1000 + 300_000)
            await team.request("approve", id="m0", proposal="t1.p1")
            await team.completed("m0")
            await asyncio.sleep(0.3)
        return found

    monkeypatch.setattr(HistoryLoader, "find", find_slowly)
    await team.submit("a", "Use pay", "m0", conversation="c")
    await team.waiting("m0")
    await team.submit("a", "Then", "m1", conversation="c")
    await team.completed("m1")
