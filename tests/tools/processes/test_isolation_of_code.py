"""Users' code that blocks, spins, leaks or crashes stops no other user's mission."""

import asyncio
import json
import sys

import psutil
import pytest
from support.answers import answer_open
from support.model_server import call, say
from support.team import KEY, eventually

TOOLS = """
import multiprocessing, re, subprocess, threading
from dataclasses import dataclass
from types import SimpleNamespace
from remit import END, START, Replace, Workflow, guardrail

@tool(effect="read")
def pid() -> int:
    "Its process."
    return os.getpid()

@tool(timeout_seconds=1)
async def block() -> str:
    "Block the loop."
    record("stuck", os.getpid())
    time.sleep(9999)

@tool(effect="read", timeout_seconds=1)
def match() -> bool:
    "Spin, and keep the interpreter's lock."
    record("stuck", os.getpid())
    return bool(re.match(r"^(\\w+\\s?)+$", "Annabelle Richardson Montgomery Smith Junior the Third."))

@tool(timeout_seconds=0.2)
def spin() -> str:
    "Spin, and let other threads run."
    record("stuck", os.getpid())
    while True:
        pass

@tool(effect="read")
async def beside() -> str:
    "Wait, the first time."
    record("beside")
    while not (HERE / "mended").exists():
        await asyncio.sleep(0.02)
    return "read"

@tool
async def write_beside() -> str:
    "Wait."
    record("write")
    await asyncio.sleep(9999)

@guardrail("before_model")
def fragile(check):
    if "poison" in check.text and not (HERE / "mended").exists():
        os._exit(1)

@tool(effect="read")
def hold() -> str:
    "Hold 100 MB and raise."
    held = b"x" * 100_000_000
    raise ValueError(os.getpid())

@tool(effect="read")
def leak() -> str:
    "Go past the limit."
    held = b"x" * 200_000_000
    time.sleep(9999)

@tool(effect="read")
async def keep() -> dict:
    "Keep a thread that is no daemon, as an aiosqlite connection does."
    threading.Thread(target=threading.Event().wait, daemon=False).start()
    KEPT.append(open(HERE / "kept.txt", "w"))
    KEPT[0].write("unflushed")
    (forked := multiprocessing.get_context("fork").Process(target=time.sleep, args=(30,))).start()
    while forked.exitcode is None:
        forked.terminate()
        forked.join(0.05)
    child = subprocess.Popen(["sleep", "30"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    more = {"child": child.pid, "forked": forked.exitcode}
    return more | {"pid": os.getpid(), "environment": dict(os.environ), "modules": list(sys.modules)}

import sys
KEPT = []

@dataclass
class State:
    objective: Replace[str]
    pid: Replace[int] = 0

flow = Workflow(State)
flow.node(lambda state: {"pid": os.getpid()}, name="first")
flow.edge(START, "first")
flow.branch("first", lambda state: fragile(SimpleNamespace(text=state.objective)) or END, [END])
"""
ALL = 'default_policy = "auto"'
USERS = "".join(f'[users.{name}]\nagents = ["*"]\ntools = ["*"]\n' for name in ("me", "ana"))


def calling(*names):
    return [*(call((name, {})) for name in names), say("Done.")]


async def another_user_completes(team, id="other"):
    team.scripts["good"] = calling("pid")
    await team.submit("good", id=id, user="ana")
    await team.completed(id, "ana")
    return int(team.results("good")[0])


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("tool", ["block", "match", "spin"])
async def test_a_call_that_blocks_or_spins_ends_at_its_limit(team, tool):
    team.configure({"bad": ALL, "good": ALL}, TOOLS, USERS, lease=5)
    team.scripts["bad"] = calling(tool)
    await team.here()
    await team.submit("bad")
    ((_, stuck),) = await eventually(lambda: team.ledger)
    assert await another_user_completes(team) != stuck
    if tool == "match":
        await team.completed()
        assert team.results("bad") == ["match gave no result within 1 seconds"]
    else:
        assert [each["kind"] for each in (await team.waiting())["questions"]] == ["outcome_unknown"]
    await eventually(lambda: is_gone(stuck))
    assert len(team.ledger) == len(await team.events("task_claimed")) == 1


async def test_a_guardrail_that_exits_parks_its_mission_and_no_other(team):
    guarded = f'{ALL}\nguardrails = ["fragile"]'
    team.configure({"bad": guarded, "good": guarded, "reader": ALL, "writer": ALL}, TOOLS, USERS, lease=5)
    team.scripts |= {"reader": calling("beside"), "writer": calling("write_beside")}
    await team.here()
    await team.submit("reader", id="read")
    await team.submit("writer", id="write")
    await eventually(lambda: len(team.ledger) == 2)
    await team.submit("bad", "poison")
    await another_user_completes(team)

    (question,) = (await team.waiting())["questions"]
    assert question["kind"] == "parked" and "the guardrail fragile" in question["text"]
    assert [each["kind"] for each in (await team.waiting("write"))["questions"]] == ["outcome_unknown"]
    team.open_gate("mended")
    await team.completed("read")
    assert sorted(team.ledger) == [["beside"], ["beside"], ["write"]]
    await answer_open(team, "resume")
    await team.completed()


async def test_memory_is_freed_after_an_error_and_a_leak_is_parked(team):
    config = team.configure({"holder": ALL, "bad": ALL, "good": ALL}, TOOLS, USERS, lease=5)
    config.write_text(config.read_text().replace("[worker]", "[worker]\ntool_memory_mb = 190"))
    team.scripts |= {"holder": calling("hold", "hold", "hold"), "bad": calling("leak")}
    await team.here()
    await team.submit("holder", id="held")
    await team.completed("held")
    (result,) = set(team.results("holder"))
    assert result.startswith("hold failed: ValueError: ") and "(tools.py, line" in result
    assert psutil.Process(int(result.split()[3])).memory_info().rss < 90e6

    await team.submit("bad")
    await another_user_completes(team)
    (question,) = (await team.waiting())["questions"]
    assert question["kind"] == "parked" and "leak (call 1.1)" in question["text"]


async def test_a_workflow_runs_the_code_that_was_loaded_and_its_branch_parks_only_its_run(team):
    team.configure({"flow": 'workflow = "tools.py:flow"', "good": ALL}, TOOLS, USERS, lease=5)
    await team.here(worker=False)
    async with team.worker_here():
        (team.folder / "tools.py").write_text("a broken edit")
        await team.submit("flow", "poison")
        other = await another_user_completes(team)
        (question,) = (await team.waiting())["questions"]
        assert question["kind"] == "parked" and "plans the workflow's next step" in question["text"]
        team.open_gate("mended")
        await answer_open(team, "resume")
        pid = (await team.completed())["result"]["data"]["pid"]
        assert pid != psutil.Process().pid
    assert is_gone(pid) and is_gone(other)


async def test_a_command_exits_despite_a_kept_thread_and_its_tool_gets_no_key(team):
    team.configure({"a": ALL}, TOOLS)
    environment = team.environment() | {"NATS_PASSWORD": "a password", "MAIL_TOKEN": "for the tool"}
    async with asyncio.timeout(60):
        code, output, errors = await team.remit("tools", "call", "keep", env=environment)
    assert code == 0, errors
    seen = json.loads(output)
    assert seen["environment"]["MAIL_TOKEN"] == "for the tool"
    assert not {KEY, "a password", team.server.url} & set(seen["environment"].values())
    assert not {"nats", "aiohttp", "cryptography", "opentelemetry", "structlog"} & set(seen["modules"])
    assert is_gone(seen["pid"]) and seen["forked"] == -15
    assert (team.folder / "kept.txt").read_text() == "unflushed"
    await eventually(lambda: is_gone(seen["child"]))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a blocked process with its parent")
async def test_a_blocked_tool_process_dies_with_its_worker(team):
    team.configure({"bad": ALL}, TOOLS.replace("timeout_seconds=1", "timeout_seconds=99"))
    team.scripts["bad"] = calling("block")
    _, worker = await asyncio.gather(team.here(worker=False), team.worker())
    await team.submit("bad")
    ((_, stuck),) = await eventually(lambda: team.ledger)
    await worker.kill()
    await eventually(lambda: is_gone(stuck))
