import json
import socket
import subprocess
import sys
import threading

import pytest
from support.otlp_receiver import PROTOCOLS, OtlpReceiver

from remit.base.errors import RemitError
from remit.events import types as e
from remit.events.change import Change
from remit.events.content import Arguments, Asked, Assignment, CallResult, Decision, TaskResult
from remit.events.ids import Actor, TaskId
from remit.events.trace import begin_trace, call_span
from remit.events.values import Limits, Reply, ToolCall, Usage
from remit.telemetry.spans import Tracer
from remit.telemetry.timeline import spans_of

TRACE, CALLER = "ab" * 16, "cd" * 8
ANN = Actor("user", "ann", "SECRET name")
END = e.TaskEnded("completed", content=TaskResult("SECRET answer"))


def started(traceparent=f"00-{TRACE}-{CALLER}-01"):
    trace, parent, state = begin_trace(traceparent, "vendor=1")
    return e.TaskStarted("cash", Limits(4, 9, 9, 999), trace, parent, state, content=Assignment("SECRET objective"))


def replied(*tools, step=1):
    calls = tuple(
        ToolCall(f"SECRET{n}", tool or "SECRET_name", '{"a": "SECRET argument"}') for n, tool in enumerate(tools)
    )
    return e.ModelReplied(step, "qwen", "ollama", "tool_calls", Usage(10, 5, 3), tools, Reply("SECRET reply", calls))


def changes(*commits):
    """The nth commit is made n seconds after 1970."""
    made, task = [], None
    for second, events in enumerate(commits, 1):
        made.append(change := Change(TaskId("me", "q4"), task, second * 10**6))
        change.add(*events)
        task = change.after
    return made


def after_reply(tools, *commits):
    """The changes from the third second on, whose first begins with the reply."""
    first, *rest = commits
    return changes([started()], [e.ModelRequested(1, 50)], [replied(*tools), *first], *rest)


def outline(history):
    spans = [span for change in history for span in spans_of(change, ANN)]
    assert len({span.id for span in spans}) == len(spans)
    return [(span.name, span.start // 10**6, span.end // 10**6, span.error) for span in spans][2:]


def tool_span_ids(history):
    return [s.id for change in history for s in spans_of(change, ANN) if s.operation == "execute_tool"]


APPROVED = after_reply(
    ["mail"],
    [e.CallProposed("1.1", "mail", "t1.p1", content=Arguments({"a": "SECRET argument"}, "SECRET why"))],
    [e.ProposalDecided("t1.p1", "mail", "approved", Decision("SECRET feedback"))],
    [e.CallStarted("1.1", "mail", "write", 1)],
    [e.CallFinished("1.1", "mail", "ok", 1, CallResult("SECRET result")), e.ModelRequested(2, 50)],
    [replied(step=2), END],
)


@pytest.fixture
def receiver():
    with OtlpReceiver() as receiver:
        yield receiver


@pytest.fixture
def export(receiver, monkeypatch):
    def export(history, protocol="http/protobuf", **environment):
        for name, value in (receiver.environment(protocol) | environment).items():
            monkeypatch.setenv(name, value)
        tracer = Tracer.from_environment()
        for change in history:
            tracer.committed(change, ANN)
        tracer.close()
        return receiver.spans

    return export


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_task_arrives_with_recorded_times_given_ids_and_no_content(export, receiver, protocol):
    spans = export(APPROVED, protocol, OTEL_EXPORTER_OTLP_HEADERS="x-team=a", OTEL_SERVICE_NAME="ours")

    assert [(span.name, span.start // 10**9, span.end // 10**9) for span in spans] == [
        ("accept cash", 1, 1),
        ("chat qwen", 2, 3),
        ("ask proposal", 3, 3),
        ("decision approved", 4, 4),
        ("pause proposal", 3, 4),
        ("execute_tool mail", 5, 6),
        ("chat qwen", 6, 7),
        ("invoke_agent cash", 1, 7),
    ]
    *inner, root = spans
    assert (root.id, root.parent) == (APPROVED[0].task.span_id, CALLER)
    assert {span.parent for span in inner} == {root.id}
    for span in spans:
        assert (span.trace, span.state, span.protocol, span.failed) == (TRACE, "vendor=1", protocol, False)
        assert (span.headers["x-team"], span.resource["service.name"]) == ("a", "ours")
        assert (
            span.attributes.items() >= {"remit.mission.id": "q4", "gen_ai.agent.name": "cash", "remit.hop": 0}.items()
        )
    assert [span.name for span in spans if span.attributes.get("remit.actor") == "user:ann"] == ["decision approved"]
    assert spans[1].kind == "CLIENT"
    assert {key: value for key, value in spans[1].attributes.items() if key.startswith("gen_ai.")} == {
        "gen_ai.operation.name": "chat",
        "gen_ai.agent.name": "cash",
        "gen_ai.provider.name": "ollama",
        "gen_ai.request.model": "qwen",
        "gen_ai.response.finish_reasons": ["tool_calls"],
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.usage.cache_read.input_tokens": 3,
    }
    assert b"SECRET" not in receiver.raw


def test_one_switch_puts_content_on_spans(export, receiver):
    export(APPROVED, REMIT_TRACE_CONTENT=" True")

    tool, root = receiver.named("execute_tool mail")[0].attributes, receiver.named("invoke_agent cash")[0].attributes
    assert json.loads(tool["gen_ai.tool.call.arguments"]) == {"a": "SECRET argument"}
    assert tool["gen_ai.tool.call.result"] == "SECRET result"
    assert json.loads(root["gen_ai.input.messages"])[0]["parts"] == [{"type": "text", "content": "SECRET objective"}]
    assert "SECRET reply" in receiver.named("chat qwen")[0].attributes["gen_ai.output.messages"]


@pytest.mark.parametrize(
    "setting", [{"OTEL_SDK_DISABLED": "TRUE"}, {"OTEL_TRACES_EXPORTER": "none"}, {"OTEL_TRACES_SAMPLER": "always_off"}]
)
def test_the_standard_switches_turn_it_off(export, setting):
    assert export(APPROVED, **setting) == []


def test_a_trace_that_its_caller_did_not_sample_is_not_sent(export):
    assert export(changes([started(f"00-{TRACE}-{CALLER}-00")], [END])) == []


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, "'http/protobuf' or 'grpc'"),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "no-scheme"}, "must start with http"),
        ({"OTEL_BSP_MAX_QUEUE_SIZE": "-1"}, "max_queue_size"),
        ({"REMIT_TRACE_CONTENT": "maybe"}, "true or false"),
    ],
)
def test_a_setting_that_cannot_work_is_one_clear_error(export, setting, cause):
    with pytest.raises(RemitError, match=cause):
        export([], **setting)


def test_without_an_endpoint_opentelemetry_is_not_even_imported():
    code = """
import sys
from remit.telemetry.spans import Tracer
Tracer.from_environment().close()
print(any(name.startswith(("opentelemetry", "grpc")) for name in sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_collector_that_never_answers_holds_nothing_up(export, monkeypatch):
    monkeypatch.setattr("remit.telemetry.otlp.CLOSE_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        export(APPROVED, OTEL_EXPORTER_OTLP_ENDPOINT=endpoint, OTEL_EXPORTER_OTLP_TIMEOUT="2")
        (still_trying,) = [thread for thread in threading.enumerate() if thread.name.startswith("OtelBatch")]
        still_trying.join()


def test_a_change_that_makes_no_sense_raises_nothing(export):
    (broken,) = changes([started()])
    broken.events.append(e.ProposalDecided("t1.p9", "mail", "approved"))
    assert [span.name for span in export([broken, APPROVED[-1]])] == ["accept cash", "chat qwen", "invoke_agent cash"]


def test_every_attempt_gets_the_span_that_its_tool_was_given():
    history = after_reply(
        ["read", "mail"],
        [e.CallStarted("1.1", "read", "read", 1), e.CallStarted("1.2", "mail", "write", 1)],
        [e.CallStarted("1.1", "read", "read", 2), e.OutcomeUnknown("1.2", "mail", "t1.q1", "interrupted")],
        [e.CallFinished("1.1", "read", "error", 2), e.OutcomeSettled("t1.q1", "mail", "run_again")],
        [e.CallStarted("1.2", "mail", "write", 2)],
        [e.TaskEnded("canceled")],
        [e.ResultArrivedLate("1.2", "mail", "ok", 2)],
    )
    assert outline(history) == [
        ("execute_tool read", 3, 4, "interrupted"),
        ("execute_tool mail", 3, 4, "interrupted"),
        ("ask outcome_unknown", 4, 4, ""),
        ("execute_tool read", 4, 5, "error"),
        ("decision run_again", 5, 5, ""),
        ("pause outcome_unknown", 4, 5, ""),
        ("execute_tool mail", 6, 7, "interrupted"),
        ("invoke_agent cash", 1, 7, "canceled"),
        ("late_result mail", 8, 8, ""),
    ]
    given = [call_span(history[0].task, call, attempt) for attempt in (1, 2) for call in ("1.1", "1.2")]
    assert tool_span_ids(history) == given


def test_refused_calls_and_failed_models_are_errors():
    history = after_reply(
        ["", "mail", "ask"],
        [
            e.CallFinished("1.1", "", "invalid"),
            e.CallProposed("1.2", "mail", "t1.p1"),
            e.QuestionAsked("1.3", "t1.q1", Asked("Which?")),
        ],
        [e.ProposalDecided("t1.p1", "mail", "rejected"), e.CallFinished("1.2", "mail", "rejected")],
        [e.QuestionAnswered("t1.q1"), e.CallFinished("1.3", "ask", "ok"), e.ModelRequested(2, 50)],
        [e.ModelFailed(2, "lost", 50), e.ModelRequested(2, 50)],
        [e.TaskEnded("failed", "budget")],
    )
    assert outline(history) == [
        ("execute_tool", 3, 3, "invalid"),
        ("ask proposal", 3, 3, ""),
        ("ask question", 3, 3, ""),
        ("decision rejected", 4, 4, ""),
        ("pause proposal", 3, 4, ""),
        ("execute_tool mail", 4, 4, "rejected"),
        ("decision answered", 5, 5, ""),
        ("pause question", 3, 5, ""),
        ("chat", 5, 6, "lost"),
        ("chat", 6, 7, "interrupted"),
        ("invoke_agent cash", 1, 7, "budget"),
    ]


def test_a_pause_lasts_until_its_task_ends_and_begins_anew_with_a_retry():
    history = after_reply(
        ["mail"],
        [e.CallProposed("1.1", "mail", "t1.p1")],
        [e.TaskEnded("failed", "deadline")],
        [e.TaskRetried(1)],
        [e.TaskEnded("canceled", "canceled")],
    )
    assert [span for span in outline(history) if "pause" in span[0]] == [
        ("pause proposal", 3, 4, ""),
        ("pause proposal", 5, 6, ""),
    ]
    named = [span.name for change in history for span in spans_of(change, ANN) if "remit.actor" in span.attributes]
    assert named == ["retry cash", "invoke_agent cash"]


def test_a_model_that_failed_is_named_with_its_provider_as_the_conventions_have_it():
    asked = e.ModelRequested(1, 50, "flash", provider="gemini")
    unusable = e.ModelFailed(1, "model_empty_reply", 9, model="claude", provider="bedrock")
    history = changes([started()], [asked], [e.ModelFailed(1, "lost", 50), asked], [unusable, asked], [END])
    spans = [span for change in history for span in spans_of(change, ANN) if span.operation == "chat"]
    assert [(s.name, s.attributes["gen_ai.request.model"], s.attributes["gen_ai.provider.name"]) for s in spans] == [
        ("chat flash", "flash", "gcp.gemini"),
        ("chat claude", "claude", "aws.bedrock"),
        ("chat flash", "flash", "gcp.gemini"),
    ]


@pytest.mark.parametrize("text", ["x" * 50_000, "日本語" * 900, '"\n\\' * 900], ids=["long", "wide", "escaped"])
@pytest.mark.parametrize("limit", [2048, 6000])
def test_content_fits_an_attribute_of_tempo_and_its_json_stays_whole(export, receiver, text, limit):
    arguments = json.dumps({"to": "ann", "body": text, "rows": [{"n": n} for n in range(2000)]})
    reply = Reply(text, (ToolCall("c", "mail", arguments),) * 30)
    history = changes(
        [started()],
        [e.ModelRequested(1, 50)],
        [e.ModelReplied(1, "qwen", "ollama", "tool_calls", Usage(1, 1), ("mail",) * 30, reply)],
        [e.CallStarted("1.1", "mail", "write", 1)],
        [e.CallFinished("1.1", "mail", "ok", 1, CallResult(text * 2))],
    )
    more = {} if limit == 2048 else {"OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT": str(limit)}
    _, chat, tool = (span.attributes for span in export(history, REMIT_TRACE_CONTENT="true", **more))
    assert all(len(str(value).encode()) <= limit for value in (*chat.values(), *tool.values()))
    assert json.loads(chat["gen_ai.output.messages"])[0]["parts"][0]["content"].startswith(text[:3])
    assert json.loads(tool["gen_ai.tool.call.arguments"])["to"] == "ann"
    assert min(limit - 100, len(text) * 2) <= len(tool["gen_ai.tool.call.result"].encode())
