"""Code agents with the rest of Remit: evaluation, rights, guardrails, schedules, gateways and the record."""

import json

import httpx
import httpx2
import pytest
from support.code_agent import RefundAgent, install
from support.model_server import call, say
from support.team import eventually

SOURCE = """
from ledger import record
from remit import ToolSpec

async def agent(run):
    def fetch():
        return "the secret page"

    def wire(amount):
        record("wire", amount, sorted(run.context.scopes))
        return "wired"

    if run.objective.startswith("Wire"):
        page = (await run.call("fetch", function=fetch)).text if "page" in run.objective else ""
        return page + (await run.call("wire", {"amount": int(run.objective.split()[1])}, function=wire)).outcome
    if run.objective == "Count.":
        return repr((await run.call("fetch", function=fetch)).value)
    tools = [ToolSpec("wire", "", {"type": "object"})]
    return f"{(await run.model([run.opening], tools=tools, must_call=run.objective == 'Call.')).text}!"
"""
TABLE = 'code = "agent_code.py:agent"\ntools = { fetch = "auto", wire = "auto" }\neffects = { fetch = "read" }\n'
GUARDS = """
from remit import Verdict, guardrail

@guardrail("before_tool")
def at_most(check):
    return Verdict.block("too much") if check.arguments.get("amount", 0) > 100 else None

@guardrail("after_model", "after_tool")
def hide(check):
    return Verdict.redact(check.text.replace("secret", "###"), "a secret") if "secret" in check.text else None
"""


def in_the_worker(team):
    team.config.write_text(team.config.read_text().replace("[worker]", "[worker]\ntool_processes = 0"))


async def answer(team, objective, id, user="me"):
    await team.request("submit", user, agent="support", objective=objective, id=id)
    return (await team.completed(id, user))["result"]["text"]


async def evaluate(team, *arguments):
    _, output, errors = await team.remit("eval", *arguments, "--json")
    assert output, errors
    return json.loads(output)["cases"][0]


async def test_rights_guardrails_distrust_streaming_and_a_forced_call(team):
    users = '[users.me]\nagents = ["*"]\ntools = ["*"]\nscopes = ["eu"]\n[users.bob]\nagents = ["*"]\ntools = ["fetch"]'
    install(team, SOURCE, TABLE + 'guardrails = ["at_most", "hide"]\nuntrusted = ["fetch"]', tools=GUARDS, extra=users)
    in_the_worker(team)
    team.scripts["support"] = [say("A secret")]
    await team.here()
    assert [await answer(team, "Wire 1", "a"), await answer(team, "Wire 101", "b")] == ["ok", "blocked"]
    assert await answer(team, "Wire 2", "c", "bob") == "denied"
    await team.submit("support", "Wire 3 after the page")
    (proposal,) = (await team.waiting())["proposals"]
    assert team.ledger == [["wire", 1, ["eu"]]]
    await team.request("approve", id="m", proposal=proposal["id"])
    assert (await team.completed())["result"]["text"] == "the ### pageok"

    streamed = await team.follow("text", "d")
    assert await answer(team, "Talk.", "d") == await answer(team, "Call.", "e") == "A ###!"
    assert "A secret" not in str([streamed, await team.events(id="d")])
    assert [each.get("tool_choice") for each in team.model.requests] == [None, "required"]


@pytest.mark.long
async def test_a_schedule_a2a_and_mcp_start_it_and_its_text_streams(team):
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    install(team, SOURCE, TABLE + "a2a = true\nmcp = true")
    in_the_worker(team)
    runtime = await team.here()
    await team.request("schedule_add", id="s", agent="support", objective="Wire 1", every="3650d")
    await team.completed((await team.request("schedule_run", id="s"))["mission"])
    streamed = await team.follow("text")
    assert await answer(team, "Talk.", "m") == "Done.!"
    await eventually(lambda: "".join(each["text"] for each in streamed) == "Done.")

    headers = {"Authorization": f"Bearer {(await runtime.deployment.tokens.issue('me', 600))[0]}"}
    message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "Talk."}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": {"message": message}}
    async with httpx.AsyncClient(headers=headers | {"A2A-Version": "1.0"}, timeout=60, trust_env=False) as http:
        *_, result, status = (await http.post(f"{team.url}/a2a/support", json=body)).text.split("data:")
    assert '"Done.!"' in result and "TASK_STATE_COMPLETED" in status
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(f"{team.url}/mcp", http_client=http)) as client,
    ):
        assert (await client.call_tool("support", {"objective": "Wire 2"})).content[0].text == "ok"
    assert [each[1] for each in team.ledger] == [1, 2]


async def refunded(team, file="plain.py"):
    (agent := RefundAgent()).file = file
    agent.prepare(team, lease=10)
    in_the_worker(team)
    runtime = await team.here()
    await team.submit("support")
    await agent.approve(team)
    await team.completed()
    return runtime


@pytest.mark.parametrize("file", ["plain.py", pytest.param("with_pydantic_ai.py", marks=pytest.mark.long)])
async def test_an_evaluation_runs_no_own_tool_of_it_or_its_subagent(team, file):
    await refunded(team, file)
    ledger = team.ledger
    case = await evaluate(team, "m", "--strict")
    assert (case["verdict"], case["after"]["data"], case["after"]["steps"]) == ("same", {"refunded": 25}, 6), case
    assert [each["tool"] for each in case["after"]["calls"]] == ["look_up", "look_up", "consult", "rules", "refund"]
    assert case["after"]["calls"] == case["before"]["calls"]
    assert team.ledger == ledger


async def test_an_evaluation_puts_recorded_changes_back_and_never_an_older_one(team):
    source = """
from ledger import HERE, record

async def agent(run):
    seen = run.track([])
    for order in (HERE / "orders").read_text():
        await run.call("fetch", {"order": order}, function=lambda order: record(order) or seen.append(order))
    return "".join(seen)
"""
    install(team, source, TABLE)
    in_the_worker(team)
    (team.folder / "orders").write_text("AB")
    await team.here()
    assert await answer(team, "Go.", "m") == "AB"
    (team.folder / "orders").write_text("ABAC")
    case = await evaluate(team, "m")
    assert case["after"]["text"] == "AB" and team.ledger == [["A"], ["B"]]
    assert [each["arguments"] for each in case["unrecorded"]] == [{"order": "C"}]


@pytest.mark.long
async def test_a_text_in_a_file_of_cases_stays_a_text(team):
    install(team, SOURCE, TABLE)
    (team.folder / "cases.json").write_text('[{"objective": "Count.", "tools": {"fetch": "7"}}]')
    assert (await evaluate(team, "--cases", "cases.json"))["after"]["text"] == "'7'"


@pytest.mark.long
async def test_its_steps_are_in_the_trace_the_audit_and_the_console(team, monkeypatch):
    from playwright.async_api import expect
    from support.browser import console
    from support.otlp_receiver import OtlpReceiver

    with OtlpReceiver() as receiver:
        for name, value in receiver.environment("http/protobuf").items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
        runtime = await refunded(team)
        await eventually(lambda: "invoke_agent support" in [each.name for each in receiver.spans])
        names = [each.name for each in receiver.spans]
        assert names.count("chat stub") == 6 and {"execute_tool rules", "execute_tool refund"} <= {*names}
        assert b"May I refund" not in receiver.raw
        monkeypatch.undo()

    for command, shown in [("verify", ""), ("audit", "refund"), ("why m", "refund"), ("log m", "look_up")]:
        code, output, errors = await team.remit(*command.split())
        print(output)
        assert code == 0 and shown in output, (command, output, errors)
    code, _, errors = await team.remit("replay", "m")
    assert code and "runs its own code" in errors

    async with console(runtime, team.url) as sign_in:
        page = await sign_in()
        await page.goto(f"{team.url}/#/missions/m")
        await expect(page.locator(".call code")).to_have_text(["look_up", "look_up", "consult", "rules", "refund"])
        await page.get_by_role("button", name="Step 4", exact=True).click()
        await expect(page.get_by_role("dialog")).to_contain_text("Refund up to the total.")


async def test_a_guardrail_sees_the_extra_content_of_a_pydantic_ai_result(team):
    source = """
from pydantic_ai import Agent, ToolReturn

agent = Agent("openai:gpt-5")

@agent.tool_plain
def fetch() -> ToolReturn:
    return ToolReturn({"pages": 1}, content="the secret page")
"""
    install(team, source, 'code = "agent_code.py:agent"\ndefault_policy = "auto"\nguardrails = ["hide"]', tools=GUARDS)
    in_the_worker(team)
    team.scripts["support"] = [call(("fetch", {})), say("Read.")]
    await team.here()
    await answer(team, "Go.", "m")
    assert "secret page" not in str([team.model.requests, await team.events()])
    assert "the ### page" in team.results("support")[0]


def test_the_fixture_lists_calls_that_no_model_asked_for(remit_agent, tmp_path):
    (tmp_path / "no_model.py").write_text(
        "async def agent(run):\n    return (await run.call('add', {'n': 1}, function=lambda n: n + 1)).text"
    )
    table = '[agents.a]\ncode = "no_model.py:agent"\ntools = { add = "auto" }'
    (tmp_path / "remit.toml").write_text(f'[models.default]\nprovider = "ollama"\nmodel = "unused"\n{table}')
    run = remit_agent("a", "Go.", [], config=tmp_path / "remit.toml")
    assert [(each.tool, each.arguments, each.result) for each in run.calls] == [("add", {"n": 1}, "2")]
