import asyncio
import io
import json
import os
import pty
import subprocess
import sys

import aiohttp
import pytest
from support.answers import answer_open
from support.model_server import call, say
from support.team import Process, eventually

from remit import ToolContext
from remit.base.errors import RemitError
from remit.cli.develop.tool_call import run_tool, typed_value
from remit.events.values import ToolSpec
from remit.tools.base import Tool
from remit.tools.output import ToolOutput

TOOLS = """
print("loading")

@tool(effect="read")
def add(code: str, count: int = 1) -> list:
    '''Add\\x1b up.'''
    return [code, 10 // count]

@tool
def pay(amount: int) -> str:
    '''Pay.'''
    record("paid", amount)
    return "paid"

@tool
def forgotten() -> str:
    '''Nobody may.'''
    return ""
"""
CLERK = {"clerk": 'tools = { add = "auto", pay = { propose_if = "amount > 5" } }'}


async def test_tools_are_listed_and_called_without_a_broker(team):
    team.configure(CLERK, TOOLS)
    env = {name: value for name, value in team.environment().items() if name != "NATS_URL"}

    def remit(*words):
        return team.remit("tools", *words, env=env)

    table, listed, pairs, raised, unasked = await asyncio.gather(
        remit(),
        remit("--agent", "clerk", "--json"),
        remit("call", "add", "code=007", "count=5", "--json"),
        remit("call", "add", '{"code": "a", "count": 0}'),
        remit("call", "pay", "amount=1"),
    )
    assert [line.split()[:5] for line in table[1].splitlines()[1:]] == [
        ["clerk", "add", "read", "auto", "tools"],
        ["clerk", "pay", "write", "auto", "tools"],
    ]
    assert "[propose if amount > 5]" in table[1] and "\x1b" not in table[1] and "no agent may use forgotten" in table[2]
    assert json.loads(listed[1])["unused"] == ["forgotten"]
    assert json.loads(pairs[1]) == {"text": '["007",2]', "files": []}
    assert raised[0] == 1 and "ZeroDivisionError" in raised[2] and "tools.py, line" in raised[2]
    assert unasked[0] == 2 and "--yes" in unasked[2] and not team.ledger

    keys, terminal = pty.openpty()
    for typed, status in ((b"\n", 1), (b" Y\n", 0)):
        os.write(keys, typed)
        process = await team._spawn(["tools", "call", "pay", "amount=3"], env, stdin=terminal)
        assert await process.wait() == status
    os.close(keys), os.close(terminal)
    assert team.ledger == [["paid", 3]] and not (team.folder / "home").exists()


def test_a_typed_value_is_read_as_its_argument_takes_it():
    texts = {"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}]}
    schema = {"properties": {"tags": texts, "ids": {"type": "array", "items": {"type": "integer"}}}}
    typed = {"a": ["a"], "7": ["7"], '["a", "b"]': ["a", "b"], "null": None, "[a, b]": "[a, b]"}
    assert {text: typed_value(schema, "tags", text) for text in typed} == typed
    assert [typed_value(schema, "ids", text) for text in ("7", "x")] == [[7], "x"]


async def test_a_tools_question_is_answered_on_standard_input(monkeypatch, capsys):
    class Asking(Tool):
        async def run(self, arguments, run):
            return ToolOutput(await run.ask("Which\x1b?"))

    monkeypatch.setattr(sys, "stdin", io.StringIO(" Blue\r\n"))
    tool = Asking(spec=ToolSpec("paint", "", {}), effect="read")
    assert (await run_tool(tool, {}, ToolContext())).text == "Blue"
    assert "paint asks: Which\\x1b?" in capsys.readouterr().err
    with pytest.raises(RemitError, match="^paint failed: the input ended"):
        await run_tool(tool, {}, ToolContext())


async def test_check_runs_every_check(team):
    (team.folder / "api.yaml").write_text("openapi: 3.1.0\npaths: {/a: {get: {}}}")
    api = f'[apis.shop]\nopenapi = "api.yaml"\nbase_url = "{team.model.base_url}"\n'
    keyless = f'provider = "openai"\nmodel = "m"\nbase_url = "{team.model.base_url}"\napi_key_env = "UNSET_KEY"'
    broken = f'[apis.gone]\nopenapi = "gone.yaml"\n[models.other]\n{keyless}'
    team.configure(CLERK, TOOLS, api + broken, name="broken.toml")
    team.configure(CLERK, TOOLS, api)
    await team.here(worker=False, serve=False)
    wrong_key = team.environment() | {"REMIT_KEY": "another key, long enough to be taken for one"}
    good, bad = await asyncio.gather(
        team.remit("check"), team.remit("check", "--json", "--config", "broken.toml", env=wrong_key)
    )
    assert good[0] == 0 and [line[:2] for line in good[1].splitlines()] == ["ok"] * 7, good
    assert "one real request" in good[1] and len(team.model.requests) == 3
    failed = {each["name"]: each["detail"] for each in json.loads(bad[1])["checks"] if not each["ok"]}
    assert bad[0] == 1 and list(failed) == ["API gone", "broker", "model other"]
    assert "wrong deployment key" in failed["broker"] and "UNSET_KEY" in failed["model other"]


async def test_reload_takes_good_edits_and_survives_broken_ones(team):
    tools = """
    import rates

    @tool
    def rate() -> int:
        '''The rate.'''
        record("began")
        block_until("go")
        return rates.RATE
    """
    rates, agents = team.folder / "rates.py", {"clerk": 'tools = { rate = "auto" }'}
    rates.write_text("RATE = 1")
    team.configure(agents, tools, stop=30, lease=10)
    team.scripts["clerk"] = [call(("rate", {})), call(("ask", {"question": "On?"})), call(("rate", {})), say("Done.")]
    with (log := team.folder / "up.log").open("w") as output:
        words = ["up", "--reload", "--http", "127.0.0.1:0"]
        up = Process(await team._spawn(words, team.environment(), stdout=output, stderr=output), log)
    team.processes.append(up)
    await eventually(lambda: "Remit is up" in up.output, 60)
    await team.submit("clerk")
    await eventually(lambda: team.ledger)

    rates.write_text("RATE = 2")
    await eventually(lambda: up.output.count("worker ready") == 2)
    team.open_gate("go")
    await eventually(lambda: "Reloaded: clerk" in up.output)
    assert (await team.waiting())["questions"][0]["text"] == "On?"

    rates.write_text("RATE = (")
    await eventually(lambda: "rates.py, line 1: SyntaxError" in up.output)
    await answer_open(team, "Yes.")
    await team.completed()
    assert team.results("clerk")[::2] == ["1", "2"] and len(team.ledger) == 2

    # This one fails only once `serve` has been stopped for it.
    team.configure(agents, extra=f'[webhook]\nurl = "{team.model.base_url}"\nsecret_env = "UNSET_SECRET"')
    rates.write_text("RATE = 3")
    await eventually(lambda: "UNSET_SECRET" in up.output)
    await team.completed()

    team.configure(agents | {"second": ""})
    await eventually(lambda: "Reloaded: clerk, second" in up.output)
    await team.submit("second", id="n")
    await team.completed("n")
    async with aiohttp.ClientSession() as session, session.get(f"{up.url}/readyz") as response:
        assert response.status == 200
    assert await up.stop() == 0 and "Traceback" not in up.output


WHO = """
from remit import ToolContext

@tool(effect="read")
def who(context: ToolContext) -> list:
    '''Who asks.'''
    return [context.user, context.inputs]
"""
USERS_TESTS = """
import sys
import pytest

def test_nothing_heavy_is_loaded_before_use():
    assert "remit.cli.develop.pytest_plugin" in sys.modules and not {"nats", "aiohttp", "msgspec"} & set(sys.modules)

def test_a_mission(remit_agent):
    work = {"objective": "Count.", "context": "Needed."}
    replies = [
        ("pay", {"amount": 9}),
        ("pay", {"amount": 8}),
        ("ask", {"question": "More?"}),
        [("forgotten", {}), *(("delegate", {"agent": name, **work}) for name in ("aide", "unscripted"))],
        "Done.",
    ]
    run = remit_agent("clerk", "Pay.", replies, delegates={"aide": [("add", {"code": "x"}), "Counted."]})
    assert (run.state, run.calls[0].arguments, run.calls[0].outcome) == ("input_required", {"amount": 9}, None)
    run.reject("Too much.")
    run.approve()
    assert run.question == "More?"
    with pytest.raises(AssertionError, match="no proposal is open"):
        run.approve()
    run.answer("No.")
    assert (run.state, run.result) == ("completed", "Done.")
    assert [call.outcome for call in run.calls] == ["rejected", "ok", "ok", "denied", "ok", "error", "ok"]
    assert "Too much." in run.calls[0].result and (run.calls[-1].agent, run.calls[-1].result) == ("aide", '["x",10]')

def test_a_script_that_runs_out(remit_agent):
    run = remit_agent("aide", "Count.", [("add", {"code": "x"})])
    assert run.state == "failed" and "no reply for step 2" in run.error

def test_inputs_and_user(remit_agent):
    with pytest.raises(ValueError, match="user 'Ada L' is not"):
        remit_agent("aide", "Look.", ["Seen."], user="Ada L")
    run = remit_agent("aide", "Look.", [("who", {}), "Seen."], inputs={"a": 1}, user="ada")
    assert run.calls[0].result == '["ada",{"a":1}]'
"""


async def test_the_fixture_in_a_users_own_pytest(team):
    clerk = CLERK["clerk"] + '\ndelegates = { aide = "auto", unscripted = "auto" }'
    aide = 'tools = { add = "auto", who = "auto" }'
    team.configure({"clerk": clerk, "aide": aide, "unscripted": ""}, TOOLS + WHO)
    (team.folder / "tests").mkdir()
    (team.folder / "tests" / "test_clerk.py").write_text(USERS_TESTS)
    command = [sys.executable, "-m", "pytest", "-q", "--timeout", "50"]
    done = await asyncio.to_thread(subprocess.run, command, cwd=team.folder, capture_output=True, text=True)
    assert "4 passed" in done.stdout, done.stdout + done.stderr
    assert team.ledger == [["paid", 8]] and not team.model.requests and not (team.folder / ".remit").exists()
