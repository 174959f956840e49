"""Remit as the client of an agent that knows only the A2A SDK."""

import asyncio
import base64
import json

import pytest
from jwt.algorithms import ECAlgorithm
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from support.model_server import call, say, to
from support.sdk_agent import SdkAgent
from support.team import eventually

from remit.actors.remote.planner import RemotePlanner
from remit.actors.remote.records import SEND, RemoteReport, report_of
from remit.base.errors import RemitError
from remit.config.loading import load_settings
from remit.config.remote import RemoteSettings
from remit.events.content import CallResult
from remit.events.task import Call
from remit.events.values import ToolCall
from remit.tools.guardrail import Check
from remit.tools.guards.personal import personal_data

TOKEN = "a-token-for-the-partner"


@pytest.fixture
async def partner(monkeypatch):
    monkeypatch.setenv("PARTNER_TOKEN", TOKEN)
    async with SdkAgent() as agent:
        yield agent


def remote(partner, kind="plain", **more):
    settings = {"card": f"{partner.url}/{kind}", "token_env": "PARTNER_TOKEN", **more}
    return f"remote = {{ {', '.join(f'{key} = {json.dumps(value)}' for key, value in settings.items())} }}"


async def run(team, agent, objective, id, **more):
    assert "id" in (reply := await team.submit(agent, objective, id, **more)), reply
    return await team.ended(id)


async def question(team, id, beginning=""):
    mission = await team.until(lambda m: any(q["text"].startswith(beginning) for q in m["questions"]), id)
    return mission["questions"][-1]


async def answer(team, id, beginning, text):
    asked = await question(team, id, beginning)
    reply = await team.request("answer", id=id, question=asked["id"], text=text)
    assert "id" in reply, reply
    return asked


async def test_work_goes_out_and_results_come_back(team, partner):
    (team.folder / "partner.pem").write_text("\ufeff" + partner.pem.replace("\n", "\r\n"))
    team.configure(
        {
            "lead": 'delegates = { partner = "auto" }',
            "partner": remote(partner, "signed", trusted_key="partner.pem"),
            "old": remote(partner, protocol="0.3"),
            "rest": remote(partner, "rest"),
            "strict": remote(partner) + '\noutput_schema = { type = "object", required = ["total"] }',
        }
    )
    await team.here()
    inputs = {"year": 2026, "sheet": {"file": {"name": "in.csv", "text": "x,y"}}}
    for agent in ("partner", "old", "rest"):
        mission = await run(team, agent, f"rich {agent}", agent, inputs=inputs)
        assert (mission["result"]["text"], mission["result"]["data"]) == ('The answer.\n{"count":42}', {"count": 42}), (
            mission
        )
        assert [(file["name"], file["size"]) for file in mission["result"]["artifacts"]] == [
            ("out.csv", 3),
            ("far.txt", 9),
        ]
        _, data, file = partner.messages[-1]["parts"]
        assert (data["data"]["year"], file["filename"], file["raw"]) == (2026, "in.csv", "eCx5")
        assert mission["trace_id"] in partner.requests[-2]["traceparent"]
    assert {request["authorization"] for request in partner.requests} == {f"Bearer {TOKEN}"}
    assert any(b'"message/send"' in request["body"] for request in partner.requests)

    team.scripts["lead"] = [call(to("partner", objective="direct please")), say("Done.")]
    await run(team, "lead", "Go.", "lead")
    assert "At once." in team.results("lead")[0]
    sent = partner.messages[-1]
    assert sent["parts"][1] == {"text": "Context: I need it."}
    assert [link.partition("/")[2] for link in sent["metadata"]["remit"]["via"]] == ["lead", "partner"]
    assert sent["metadata"]["remit"]["limits"]["hops"] == load_settings(team.config).limits.hops - 1

    for verb, state in (("fail", "failed"), ("reject", "rejected")):
        mission = await run(team, "partner", verb, verb)
        assert (mission["state"], mission["error"]["code"]) == (state, f"remote_{state}")
        assert mission["error"]["message"].endswith("No stock for Bearer [secret].")
    await team.request("retry", id="fail")
    await eventually(lambda: len(partner.tasks["fail"]) == 2)
    assert (await run(team, "strict", "rich", "strict"))["error"]["code"] == "invalid_output"
    long = await run(team, "partner", "long", "long")
    assert "[Excerpt" in long["result"]["text"] and long["result"]["artifacts"][0]["size"] > 55_000

    refused = await run(team, "partner", "rich secret", "read", scope={"read_only": True})
    assert (refused["state"], refused["error"]["code"]) == ("rejected", "forbidden")
    assert "rich secret" not in partner.tasks

    assert (await team.request("agents", name="partner"))["agents"][0]["tools"] == []
    code, shown, errors = await team.remit("agents", "partner")
    assert code == 0 and "a2a" in shown and "sha256:" in shown and "agent-card.json" in shown, errors


async def test_questions_reach_the_user_and_cancels_reach_the_agent(team, partner):
    team.configure({"partner": remote(partner), "old": remote(partner, protocol="0.3")})
    await team.here()
    await team.submit("partner", "slow late", "late", limits={"seconds": 4})
    for agent in ("partner", "old"):
        await team.submit(agent, f"ask {agent}", agent)
        await answer(team, agent, "Which year?", "again")
        await answer(team, agent, "And which?", "2026")
        assert (await team.completed(agent))["result"]["text"] == "Heard: 2026"
        assert len(partner.tasks[f"ask {agent}"]) == 1

    await team.submit("partner", "auth", "auth")
    assert "Sign in at the portal." in (await answer(team, "auth", "partner needs an auth", "my password"))["text"]
    assert "password" not in (await team.completed("auth"))["result"]["text"]

    await team.submit("partner", "ask on", "steps", limits={"steps": 4})
    await answer(team, "steps", "Which year?", "again")
    assert (await team.ended("steps"))["error"]["code"] == "step_limit"

    # While no worker holds it, while one waits, and before the first reply has named the task.
    cases = {"ask idle": "partner", "slow held": "old", "slow unheard new": "partner", "slow unheard old": "old"}
    for objective, agent in cases.items():
        await team.submit(agent, objective, objective.replace(" ", "-"))
    await team.submit("partner", "propose", "propose")
    await team.waiting("ask-idle")
    await eventually(lambda: {*cases, "propose"} <= partner.tasks.keys())
    for objective in cases:
        await team.request("cancel", id=objective.replace(" ", "-"))
        assert (await team.ended(objective.replace(" ", "-")))["state"] == "canceled"
    await eventually(lambda: partner.tasks["slow unheard new"][0] in partner.canceled)
    partner.reply.set()
    assert (await team.ended("late"))["error"]["code"] == "deadline"
    await eventually(
        lambda: {partner.tasks[each][0] for each in (*cases, "slow late", "ask on")} <= {*partner.canceled}
    )

    partner.finish.set()
    await team.completed("propose")
    assert not await team.events("question_asked", "propose")


async def test_a_killed_worker_never_makes_a_second_remote_task(team, partner):
    agents = {"partner": remote(partner), "old": remote(partner, protocol="0.3")}
    team.configure({"lead": 'delegates = { partner = "auto" }', **agents})
    team.scripts["lead"] = [call(to("partner", objective="slow waiting")), say("Done.")]
    await team.here(worker=False)
    worker = await team.worker()
    await team.submit("lead")
    cases = {"new": "partner", "found": "old", "repeated": "old", "dropped": "old", "canceled": "partner"}
    for id, agent in cases.items():
        await team.submit(agent, f"slow unheard {id}", id)
    await eventually(lambda: len(partner.tasks) == 6 and any(b"GetTask" in each["body"] for each in partner.requests))
    await worker.kill()
    await team.request("cancel", id="canceled")
    partner.reply.set()
    await team.here(serve=False)

    await eventually(lambda: partner.canceled == partner.tasks["slow unheard canceled"])
    asked = await answer(team, "found", "The message to old", f"done: {partner.tasks['slow unheard found'][0]}")
    assert asked["kind"] == "outcome_unknown"
    await answer(team, "dropped", "The message to old", "not done")
    await question(team, "repeated")
    partner.finish.set()
    await team.completed()
    assert "The answer." in team.results("lead")[0]
    for id in ("new", "found"):
        assert (await team.completed(id))["result"]["text"] == "The answer."
    assert (await team.ended("dropped"))["state"] == "failed"
    assert len(partner.messages) == 6

    await answer(team, "repeated", "", "run again")
    await team.completed("repeated")
    assert len(partner.messages) == 7


async def test_an_agent_that_misbehaves_fails_one_task(team, partner):
    team.configure(
        {
            "partner": remote(partner),
            "hasty": remote(partner, timeout_seconds=0.3),
            "altered": remote(partner, "altered", trusted_key=partner.pem),
            "open": remote(partner, allow_private=True),
        }
    )
    await team.here()
    assert "altered" in (await run(team, "altered", "rich", "altered"))["error"]["message"]
    assert not partner.requests

    async with SdkAgent() as elsewhere:
        partner.file_url = f"{elsewhere.url}/files/far.txt"
        assert "allow_private" in (await run(team, "partner", "rich", "private"))["error"]["message"]
        assert not elsewhere.requests
        assert (await run(team, "open", "rich", "open"))["state"] == "completed"
        assert "authorization" not in elsewhere.requests[0]

    await team.submit("partner", "slow", "away")
    await eventually(lambda: "slow" in partner.tasks and b"GetTask" in partner.requests[-1]["body"])
    partner.instead, seen = Response(status_code=503), len(partner.requests)
    await eventually(lambda: len(partner.requests) > seen + 1)
    partner.instead = None
    partner.finish.set()
    await team.completed("away")

    async def flood():
        while True:
            yield b"x" * 2**20
            await asyncio.sleep(0)

    async def hang(*_):
        await partner.reply.wait()

    wrong = {
        "16777216 bytes": StreamingResponse(flood()),
        "JSON values": Response(b"[" + b"[]," * 200_000 + b"[]]"),
        "not valid A2A": Response(b"<html>"),
        "lacks a usable id": Response(b'{"jsonrpc": "2.0", "id": 1, "result": {"task": {}}}'),
        "compressed": Response(b"x", headers={"Content-Encoding": "gzip"}),
        "HTTP 401": Response(status_code=401),
        "no answer within": hang,
    }
    for number, (expected, partner.instead) in enumerate(wrong.items()):
        error = (await run(team, "hasty" if partner.instead is hang else "partner", "rich", f"m{number}"))["error"]
        assert error["code"] == "remote_error" and expected in error["message"], error
    partner.instead = None
    assert (await run(team, "partner", "direct", "after"))["result"]["text"] == "At once."


async def test_what_leaves_is_screened_and_waits_for_approval_after_untrusted_content(team, partner):
    guarded = remote(partner) + '\nguardrails = ["personal_data"]'
    team.configure({"lead": 'delegates = { partner = "auto" }', "partner": guarded})
    first, second = to("partner", objective="direct to ann@example.org"), to("partner", objective="direct again")
    team.scripts["lead"] = [call(first), call(second), say("Done.")]
    await team.here()
    await team.submit("lead")
    (proposal,) = (await team.waiting())["proposals"]
    assert proposal["tool"] == "remote_send" and len(partner.messages) == 1
    assert "ann@example.org" not in str(partner.messages)
    await team.request("approve", id="m", proposal=proposal["id"], feedback="Fine.")
    await team.completed()
    assert team.results("lead") == ["At once.", "At once."]
    assert partner.messages[1]["metadata"]["remit"]["untrusted"] is True


async def test_a_card_is_checked(partner, tmp_path):
    async def check(kind, **more):
        planner = RemotePlanner("partner", RemoteSettings(f"{partner.url}/{kind}", **more), tmp_path)
        try:
            return await planner.check()
        finally:
            await planner.close()

    ours, other = (ECAlgorithm.to_jwk(agent.key.public_key()) for agent in (partner, SdkAgent()))
    assert await check("plain") == "'Sample', A2A 1.0 over JSONRPC, not verified"
    for key in (ours, f'{{"keys": [{other}, {ours}]}}', partner.pem):
        assert "signed with the trusted key" in await check("signed", trusted_key=key)
    for kind, more, expected in (
        ("plain", {"trusted_key": ours}, "not signed"),
        ("signed", {"trusted_key": other}, "not signed with trusted_key"),
        ("altered", {"trusted_key": ours}, "altered"),
        ("moved", {}, "not where the card came from"),
        ("rest", {"protocol": "0.3"}, "offers no A2A 0.3"),
        ("no/such", {}, "HTTP 404"),
        ("signed", {"trusted_key": "missing.pem"}, "cannot be read"),
        ("signed", {"trusted_key": ECAlgorithm.to_jwk(partner.key)}, "expected a public"),
        ("plain", {"token_env": "NO_SUCH_TOKEN"}, "NO_SUCH_TOKEN"),
    ):
        with pytest.raises(RemitError, match=expected):
            await check(kind, **more)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ('card = "partner.example"', "http or https"),
        ('card = "https://me:secret@partner.example"', "token_env"),
        ('card = "https://partner.example", protocol = "2"', "protocol"),
        ('card = "https://partner.example", allow_private = ["lan"]', "allow_private"),
    ],
)
def test_a_wrong_table_is_explained(tmp_path, table, expected):
    (tmp_path / "remit.toml").write_text(f"[agents.partner]\nremote = {{ {table} }}")
    with pytest.raises(RemitError, match=expected):
        load_settings(tmp_path / "remit.toml")


def test_a_task_id_that_looks_like_personal_data_is_not_redacted():
    id = "4111-1111-1111-1111"
    text = RemoteReport("working", id).before(f"Your task is {id}.")
    check = Check(phase="after_tool", text=text, user="me", mission="m", task="t1", agent="partner", step=1)
    result = CallResult(personal_data(check).text)
    report, words = report_of(Call("1.1", SEND, ToolCall("", SEND, "{}"), "finished", result=result))
    assert (report.task, words) == (id, "Your task is [redacted card].")


async def test_large_integers_keep_their_digits_both_ways(team, partner):
    team.configure({"partner": remote(partner)})
    await team.here()
    ids = [2**53 + 1, -(10**30) - 1, 7]
    await run(team, "partner", "direct", "out", inputs={"ids": ids})
    assert partner.messages[-1]["parts"][1]["data"] == {"ids": [str(ids[0]), str(ids[1]), 7]}

    message = {"messageId": "r", "role": "ROLE_AGENT", "parts": [{"data": {"ids": ids}}]}
    partner.instead = Response(json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"message": message}}))
    assert (await run(team, "partner", "direct", "back"))["result"]["data"] == {"ids": ids}


FILE_GUARD = """
from remit import Verdict, guardrail

@guardrail("before_tool", "after_tool")
def watch(check):
    if "stop-word" in check.text:
        return Verdict.block("it must stay here")
    if "ask-word" in check.text:
        return Verdict.ask("it looks private")
    if check.phase == "after_tool" and "afar" in check.text:
        return Verdict.redact(check.text.replace("afar", "x"))
"""


async def test_guardrails_read_the_files_that_leave_and_arrive(team, partner):
    team.configure({"partner": remote(partner) + '\nguardrails = ["personal_data", "watch"]'}, FILE_GUARD)
    await team.here()

    def holding(text):
        return {"sheet": {"file": {"name": "in.csv", "text": text}}}

    mission = await run(team, "partner", "rich", "redacted", inputs=holding("to,ann@example.org"))
    assert base64.b64decode(partner.messages[0]["parts"][-1]["raw"]) == b"to,[redacted email]"
    assert {file["name"]: file["size"] for file in mission["result"]["artifacts"]}["far.txt"] == len("from x")

    blocked = await run(team, "partner", "rich", "blocked", inputs=holding("x" * 9000 + " stop-word"))
    assert blocked["error"]["code"] == "blocked" and "in.csv" in blocked["error"]["message"]

    await team.submit("partner", "rich", "asked", inputs=holding("ask-word"))
    (proposal,) = (await team.waiting("asked"))["proposals"]
    assert len(partner.messages) == 1
    await team.request("approve", id="asked", proposal=proposal["id"])
    await team.completed("asked")


async def test_an_agent_that_makes_its_own_contexts_is_sent_none_and_nothing_twice(team, partner):
    async def strict(scope, receive, send):
        request = Request(scope, receive)
        message = (body := await request.json())["params"].get("message", {})
        if message.get("contextId") and not message.get("taskId"):
            error = {"code": -32602, "message": "Unknown contextId"}
            return await JSONResponse({"jsonrpc": "2.0", "id": body["id"], "error": error})(scope, receive, send)

        async def again():
            return {"type": "http.request", "body": await request.body()}

        async def losing(reply):
            await send(reply | {"status": 502} if "status" in reply and "lost" in json.dumps(message) else reply)

        return await partner._app(scope, again, losing)

    partner.instead = strict
    team.configure({"partner": remote(partner), "old": remote(partner, protocol="0.3")})
    await team.here()
    for agent in ("partner", "old"):
        await team.submit(agent, f"ask {agent}", agent)
        await answer(team, agent, "Which year?", "2026")
        assert (await team.completed(agent))["result"]["text"] == "Heard: 2026"
    await team.submit("partner", "lost", "lost")
    assert (await question(team, "lost"))["kind"] == "outcome_unknown"
    assert [len(ids) for ids in partner.tasks.values()] == [1, 1, 1]
