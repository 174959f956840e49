import json

import aiohttp
import pytest
import structlog
from support.model_server import Answer, call, delta, fail, say, sse
from support.team import eventually

from remit.actors.intake.body import read_fields
from remit.base.errors import RemitError

BAD_BODIES = {
    b"": "empty",
    b" \r\n": "empty",
    b'{"objective": ': "not valid JSON",
    b'{"objective": "\\ud800"}': "not valid JSON",
    b'{"objectve": "x"}': "did you mean 'objective'?",
    b'{"objective": 7}': "objective",
    b'{"objective": "x", "id": "a.b"}': "letters, digits",
    b'{"objective": "x", "limits": {"token": 5}}': "did you mean 'tokens'?",
    b'{"objective": "x", "limits": {"tokens": 0}}': "limits.tokens",
    b'{"objective": "x", "agent": "other"}': "names the agent",
    b'{"objective": "x", "inputs": {"file": {"name": "a"}}}': "'text' or 'base64'",
    b'{"objective": "x", "inputs": ' + b"[" * 40 + b"]" * 40 + b"}": "32 levels",
    b'{"objective": "x", "inputs": ' + b"[" * 100_000: "32 levels",
    b"x" * 1_000_001: "limit is 1000000",
    "\u200b\u00a0".encode(): "empty",
    b'// the report\n{"objective": "x", "read_only": true}': "begins with a comment",
    b'```json\n{"objective": "x", "read_only": true}\n```': "begins with a code fence",
    "Grüße".encode("latin-1"): "not UTF-8",
    "hello".encode("utf-16-le"): "UTF-16",
}


async def listed(team, count):
    async def all_ended():
        missions = (await team.request("list", limit=100))["missions"]
        return len(missions) == count and all(m["state"] in ("completed", "rejected") for m in missions) and missions

    return await eventually(all_ended)


@pytest.mark.every_server
async def test_an_unusable_body_becomes_a_rejected_mission_that_names_the_cause(team):
    team.configure({"clerk": ""})
    await team.here()
    for count, (body, cause) in enumerate(BAD_BODIES.items(), 1):
        await team.publish("clerk", body)
        newest = (await listed(team, count))[0]
        assert newest["state"] == "rejected"
        assert cause in newest["error"]["message"], body[:60]
    await team.publish("clerc", {"id": "kept", "objective": "x"})
    assert (await team.ended("kept"))["error"]["message"] == "there is no agent 'clerc'; did you mean 'clerk'?"
    assert team.model.requests == []


async def test_a_body_as_people_type_it_is_the_same_as_a_clean_one(team):
    team.configure({"clerk": ""})
    await team.here()
    await team.publish("clerk", "\ufeff  Two\r\nlines \r\n")
    await team.publish("Clerk", '\ufeff\r\n {"objective": " Two\\r\\nlines", "id": " q4 "}\r\n')
    missions = await listed(team, 2)
    assert {(mission["state"], mission["agent"]) for mission in missions} == {("completed", "clerk")}
    assert "q4" in [mission["id"] for mission in missions]
    assert [request["messages"][1]["content"] for request in team.model.requests] == ["Two\nlines"] * 2


@pytest.mark.parametrize(
    "body",
    [
        '/* a\nnote */ {"objective": "x"}',
        '# uses {braces}\n// and more\n{\n  "objective": "x"\n}',
        '```{"objective": "x"}```',
        '`{"read_only": true, "objective": "x"}`',
        "'{objective: x, read_only: true}'",
        '[{"objective": "x"}]',
        json.dumps(json.dumps({"objective": "x"})),
        '"objective": "x", "read_only": true}',
        "---\nobjective: x\nread_only: true",
        'read_only = true\nobjective = "x"',
        "objective=x&read_only=true",
    ],
)
def test_a_request_that_is_no_json_object_is_refused(body):
    with pytest.raises(RemitError, match="looks like a request"):
        read_fields(body.encode())


@pytest.mark.parametrize(
    "body",
    [
        "objective: find the overdue invoices",
        "Objective: grow\nTitle: Plans",
        'What does {"objective": "x", "read_only": true} do?',
        '# Review\nIs this sound?\n```json\n{"objective": "x"}\n```',
        '```json\n{"total": 4}\n```\nIs that right?',
        "[urgent] Pay INV-17",
        "/* " * 300_000 + "x",
    ],
    ids=lambda body: body[:20],
)
def test_prose_stays_an_objective(body):
    assert read_fields(body.encode()) == {"objective": body}


async def test_a_rejected_submit_is_an_error_that_carries_the_mission(team):
    team.configure({"clerk": ""})
    await team.here()
    headers = {"Authorization": f"Bearer {await team.token()}"}
    async with aiohttp.ClientSession(headers=headers) as http:
        for body, status in (
            ({"agent": "nobody", "objective": "x"}, 400),
            ({"agent": "clerk", "objective": " "}, 400),
            ({"agent": "clerk", "objective": "x" * 1_000_001}, 413),
        ):
            async with http.post(f"{team.url}/api/submit", json=body) as response:
                assert (response.status, (await response.json())["state"]) == (status, "rejected")
    reply = await team.nats.request("remit.api.me.submit", b'{"agent": "nobody", "objective": "x"}', 30)
    assert (reply.headers["Nats-Service-Error-Code"], json.loads(reply.data)["state"]) == ("400", "rejected")


@pytest.mark.every_server
async def test_a_message_id_suppresses_no_other_users_mission_or_trigger(team):
    if team.server.version < (2, 14):
        pytest.skip("this server cannot turn its duplicate check off")
    team.configure({"clerk": ""})
    runtime = await team.here(serve=False)
    for user in ("ann", "bob"):
        await team.nats.publish(f"remit.agent.clerk.mission.{user}", b"Go.", headers={"Nats-Msg-Id": "1"})
        await team.nats.publish(f"remit.trigger.{user}.paid", b"", headers={"Nats-Msg-Id": "1"})
    await eventually(lambda: len(team.model.requests) == 2)
    assert await runtime.deployment.streams.last_sequence("REMIT_TRIGGERS") == 2


async def test_refused_publishes_keep_short_notes_at_a_bounded_rate(team):
    team.configure({"clerk": ""}, extra='[users.me]\nagents = ["*"]\nmissions_per_minute = 1')
    streams = (await team.here()).deployment.streams
    await team.submit("clerk")
    for number in range(30):
        await team.publish("clerk", "x" * 900_000, user=f"stranger{number}")
    await team.publish("clerk", {"id": "late", "objective": "y" * 900_000})
    late = await team.ended("late")
    assert (late["error"]["code"], late["objective"]) == ("busy", "y" * 200)

    async def is_drained():
        return not (await streams.manage("STREAM.INFO.REMIT_MISSIONS")).state.messages

    await eventually(is_drained)
    assert len(await streams.subjects("REMIT_KEYS", "remit.key.mission.>")) == 2 + 20
    assert (await team.nats.jetstream().account_info()).storage < 200_000


async def test_an_id_is_one_mission_for_each_user(team):
    team.configure({"clerk": "", "other": ""})
    await team.here()
    await team.publish("clerk", {"id": "m", "objective": "first"})
    await team.completed()
    with structlog.testing.capture_logs() as logs:
        await team.publish("other", {"id": "m", "objective": "second"})
        await eventually(lambda: any("another agent and objective" in entry.get("cause", "") for entry in logs))
    assert (await team.submit("Clerk", " first\r\n", title=None))["state"] == "completed"
    for request, clash in (
        ({"agent": "other", "objective": "first"}, "another agent;"),
        ({"agent": "clerk", "objective": "third"}, "another objective"),
        ({"agent": "clerk", "objective": "first", "read_only": True}, "other inputs or options"),
        ({"agent": "clerk", "objective": "first", "inputs": {"file": {"name": "a", "text": "1"}}}, "other inputs"),
        ({"agent": "other", "objective": "third", "limits": {"steps": 0}}, "another agent and objective"),
        ({"agent": "clerk", "objective": " "}, "another objective"),
    ):
        error = (await team.request("submit", id="m", **request))["error"]
        assert error["code"] == "conflict" and clash in error["message"]
    await team.publish("clerk", {"id": "m", "objective": "theirs"}, user="someone")
    assert (await team.completed(user="someone"))["objective"] == "theirs"
    assert len(team.model.requests) == 2


async def test_the_largest_body_runs(team):
    team.configure({"clerk": ""}, extra="[limits]\ntokens = 1_000_000")
    await team.here()
    await team.publish("clerk", json.dumps({"id": "m", "objective": "x" * 999_000}))
    await team.completed()
    assert len(team.model.requests[0]["messages"][1]["content"]) == 999_000


async def test_an_answer_must_fit_the_output_schema(team):
    schema = 'output_schema = { type = "object", required = ["total"] }'
    team.configure({"clerk": schema, "stubborn": schema})
    team.scripts = {
        "clerk": [say("Seven."), say("{}"), say('```json\n{"total": 7}\n```')],
        "stubborn": lambda _: say("No."),
    }
    await team.here()
    await team.submit("clerk")
    assert (await team.completed())["result"]["data"] == {"total": 7}
    assert "'total' is a required property" in team.model.requests[-1]["messages"][-1]["content"]
    await team.submit("stubborn", id="s")
    assert (await team.ended("s"))["error"]["code"] == "invalid_output"


@pytest.mark.parametrize(
    ("reply", "limits", "code"),
    [
        (fail(500), {}, "model_unavailable"),
        (say("", finish="length"), {}, "output_limit"),
        (call(("no", {})), {"steps": 3}, "step_limit"),
        (call(("no", {}), usage=(400, 50)), {"tokens": 1000}, "budget_exhausted"),
        (call(*[("no", {})] * 257), {}, "too_many_calls"),
    ],
)
async def test_a_mission_that_cannot_go_on_fails_with_its_cause(team, reply, limits, code):
    team.configure({"clerk": ""})
    team.scripts["clerk"] = lambda _: reply
    await team.here()
    await team.submit("clerk", limits=limits)
    mission = await team.ended()
    assert (mission["state"], mission["error"]["code"]) == ("failed", code)
    assert mission["usage"]["tokens"] <= limits.get("tokens", 1000)


async def test_text_is_streamed(team):
    team.configure({"clerk": ""})
    team.scripts["clerk"] = [say(answer := "Two invoices are overdue. " * 2000)]
    texts = await team.follow("text")
    await team.here()
    await team.submit("clerk")
    await eventually(lambda: "".join(text["text"] for text in texts) == answer)


@pytest.mark.parametrize(("tokens", "attempts", "state"), [(10_000, 4, "completed"), (400, 2, "failed")])
async def test_replies_that_break_off_are_charged_and_stay_within_the_budget(
    team, tokens, attempts, state, monkeypatch
):
    monkeypatch.setattr("remit.llm.remote.FIRST_WAIT_SECONDS", 0.001)
    team.config.write_text(team.configure({"clerk": ""}).read_text().replace("retries = 0", "retries = 3"))
    replies = iter([sse(delta(content="half an ans"))] * 3 + [say("Whole.")])
    team.scripts["clerk"] = lambda _: next(replies)
    await team.here()
    await team.submit("clerk", limits={"tokens": tokens})
    mission = await team.ended()
    assert (mission["state"], len(team.model.requests)) == (state, attempts)
    assert 300 < mission["usage"]["tokens"] <= tokens


async def test_a_call_that_the_output_limit_cut_off_does_not_run_with_its_defaults(team):
    tools = '''
    @tool
    def purge(days: int = 0) -> None:
        """Purge."""
        record("purge")
    '''
    team.configure({"clerk": "tools = { purge = 'auto' }"}, tools)
    team.scripts["clerk"] = [Answer(calls=[("purge", "")], finish="length"), say("Oh.")]
    await team.here()
    await team.submit("clerk")
    assert (await team.ended())["error"]["code"] == "output_limit"
    assert team.ledger == []
