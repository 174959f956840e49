import json
import signal

import pytest
from support.model_server import call, fail, say, to
from support.otlp_receiver import OtlpReceiver
from support.team import eventually

TOOLS = '''
@tool
def remind(context: ToolContext, invoice: str) -> str:
    """Adds a reminder."""
    record(context.traceparent)
    return "SECRET result"

@tool(effect="read")
def broken(invoice: str) -> str:
    """Fails."""
    raise ValueError(invoice)

from remit import Verdict, guardrail

@guardrail("before_model")
def wary(check):
    return Verdict.ask(check.text) if check.step == 1 else None
'''


@pytest.fixture
def receiver():
    with OtlpReceiver() as receiver:
        yield receiver


@pytest.mark.every_server
async def test_one_trace_over_three_workers_and_a_pause(team, receiver):
    agents = {
        "cash": 'delegates = { todo = "auto" }\ntools = { broken = "auto" }',
        "todo": 'tools = { remind = "propose" }',
    }
    team.configure(agents, TOOLS, lease=10)
    team.scripts["cash"] = [
        call(("broken", {"invoice": "SECRET a"}), ("SECRET_tool", {})),
        call(("delegate", {"agent": "todo", "objective": "SECRET task", "context": "SECRET why"})),
        say("SECRET answer"),
    ]
    team.scripts["todo"] = [call(("remind", {"invoice": "SECRET b"}), text="SECRET rationale"), say("SECRET done")]
    http, grpc = (receiver.environment(name) | {"REMIT_LOG_LEVEL": "debug"} for name in ("http/protobuf", "grpc"))
    await team.serve(env=http)
    await team.worker("cash", env=http)
    first = await team.worker("todo", env=grpc)

    await team.publish("cash", {"id": "m", "objective": "SECRET objective"})
    (proposal,) = (await team.waiting())["proposals"]
    await receiver.wait_for("accept cash")
    await receiver.wait_for("ask proposal")
    assert not receiver.named("invoke_agent cash")
    await first.stop()
    await team.worker("todo", env=grpc)
    await team.request("approve", id="m", proposal=proposal["id"], feedback="SECRET feedback")
    mission = await team.completed()
    await eventually(lambda: len(receiver.spans) >= 14)
    assert (await team.remit("rebuild", env=team.environment("serve-0") | http))[0] == 0
    for process in team.processes:
        process.signal(signal.SIGTERM)
    for process in team.processes:
        await process.process.wait()

    spans = {span.id: span for span in receiver.spans}
    tree = [(span.name, spans[span.parent].name if span.parent else "") for span in receiver.spans]
    assert sorted(tree) == sorted(
        [
            ("invoke_agent cash", ""),
            *[(name, "invoke_agent cash") for name in ("accept cash", "execute_tool broken", "execute_tool")],
            *[("chat stub", "invoke_agent cash")] * 3,
            ("invoke_agent todo", "invoke_agent cash"),
            *[(name, "invoke_agent todo") for name in ("ask proposal", "pause proposal", "decision approved")],
            ("execute_tool remind", "invoke_agent todo"),
            *[("chat stub", "invoke_agent todo")] * 2,
        ]
    )
    assert len(spans) == len(tree)
    (asked,), (pause,), (decided,) = map(receiver.named, ("ask proposal", "pause proposal", "decision approved"))
    assert (pause.start, pause.end, decided.attributes["remit.actor"]) == (asked.start, decided.start, "user:me")
    assert {span.trace for span in spans.values()} == {mission["trace_id"]}
    identities = {
        tuple(span.attributes[key] for key in ("remit.mission.id", "gen_ai.agent.name", "remit.hop"))
        for span in spans.values()
    }
    assert identities == {("m", "cash", 0), ("m", "todo", 1)}
    assert len({span.resource["process.pid"] for span in receiver.named("chat stub")}) == 3
    assert {span.protocol for span in spans.values()} == {"http/protobuf", "grpc"}
    assert {span.name for span in spans.values() if span.failed} == {"execute_tool broken", "execute_tool"}
    assert team.ledger == [[f"00-{mission['trace_id']}-{receiver.named('execute_tool remind')[0].id}-01"]]

    logs = "".join(process.output for process in team.processes)
    assert b"SECRET" not in receiver.raw and "SECRET" not in logs
    lines = [json.loads(line) for line in logs.splitlines()]
    assert any((line.get("mission"), line.get("trace_id")) == ("m", mission["trace_id"]) for line in lines)
    (raised,) = [line for line in lines if line["event"] == "a tool raised"]
    number = (team.folder / "tools.py").read_text().splitlines().index("    raise ValueError(invoice)") + 1
    assert (raised["tool"], raised["error"], raised["mission"]) == ("broken", "ValueError", "m")
    assert raised["stack"][-1].endswith(f"tools.py:{number} in broken")


async def test_a_given_traceparent_is_continued(team, receiver, traced):
    team.configure({"cash": ""})
    await team.here()
    published, submitted, caller = "ab" * 16, "ef" * 16, "cd" * 8

    await team.publish("cash", {"id": "m", "objective": "Go."}, headers={"traceparent": f"00-{published}-{caller}-01"})
    body = b'{"agent": "cash", "id": "n", "objective": "Go."}'
    await team.nats.request("remit.api.me.submit", body, 30, headers={"Traceparent": f"00-{submitted}-{caller}-01"})

    assert [(await team.completed(id))["trace_id"] for id in "mn"] == [published, submitted]
    await eventually(lambda: len(receiver.named("invoke_agent cash")) == 2)
    roots = {(span.trace, span.parent) for span in receiver.named("invoke_agent cash")}
    assert roots == {(published, caller), (submitted, caller)}


@pytest.fixture
def traced(receiver, monkeypatch):
    for name, value in receiver.environment().items():
        monkeypatch.setenv(name, value)
    return receiver


def assert_one_whole_trace(receiver, mission):
    ids = {span.id for span in receiver.spans}
    assert len(ids) == len(receiver.spans)
    assert {span.trace for span in receiver.spans} == {mission["trace_id"]}
    assert [span.name for span in receiver.spans if span.parent not in ids] == ["invoke_agent cash"]


async def test_verdicts_and_a_wait_for_budget_have_spans_without_content(traced, team):
    team.configure({"cash": 'tools.remind = "auto"\nguardrails = { wary = {}, input_size.max_chars = 150 }'}, TOOLS)
    team.scripts["cash"] = [call(("remind", {"invoice": "SECRET" * 30})), say("Done.")]
    await team.here()
    await team.submit("cash", "SECRET objective", limits={"steps": 1, "on_budget": "wait"})
    (question,) = (await team.waiting())["questions"]
    await team.request("answer", id="m", question=question["id"], text="allow")
    await traced.wait_for("ask budget")
    await team.request("top_up", id="m", steps=2)
    mission = await team.completed()
    await traced.wait_for("invoke_agent cash")
    await eventually(lambda: len(traced.named("guardrails before_model")) == 2)

    assert_one_whole_trace(traced, mission)
    screened = sorted((span for span in traced.spans if span.name.startswith("guardrails")), key=lambda s: s.start)
    assert [(s.name, s.failed, [(e["remit.guardrail"], e["remit.verdict"]) for e in s.events]) for s in screened] == [
        ("guardrails before_model", False, [("wary", "ask"), ("input_size", "pass")]),
        ("guardrails before_tool", True, [("input_size", "block")]),
        ("guardrails before_model", False, [("wary", "pass"), ("input_size", "pass")]),
    ]
    for pause, decision in (("pause guardrail", "decision answered"), ("pause budget", "decision topped_up")):
        (began,), (ended,) = traced.named(pause), traced.named(decision)
        assert began.attributes["remit.item"] == ended.attributes["remit.item"]
    assert traced.named("decision topped_up")[0].attributes["remit.added.steps"] == 2
    assert b"SECRET" not in traced.raw


async def test_a_mission_retried_twice_keeps_one_trace_with_every_parent(traced, team):
    team.configure({"cash": 'delegates.todo = "auto"\ntools.remind = "auto"', "todo": ""}, TOOLS)
    await team.pair()
    steps = [call(("remind", {"invoice": "A"})), call(to("todo")), say("Done.")]
    for good in (1, 2):
        team.scripts["cash"] = [*steps[:good], fail(400)]
        await (team.submit("cash") if good == 1 else team.request("retry", id="m"))
        await eventually(lambda runs=good: len(traced.named("invoke_agent cash")) == runs)
        await team.ended()
    team.scripts["cash"] = steps
    await team.request("retry", id="m")
    mission = await team.until(lambda mission: mission["state"] == "completed")
    await eventually(lambda: len(traced.spans) >= 14)

    assert_one_whole_trace(traced, mission)
    runs = traced.named("invoke_agent cash")
    assert [(run.attributes.get("remit.retry"), run.failed) for run in runs] == [(None, True), (1, True), (2, False)]
    assert [len(traced.named(name)) for name in ("retry cash", "execute_tool remind", "invoke_agent todo")] == [2, 1, 1]
