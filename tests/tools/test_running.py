import asyncio
import contextvars
import functools
import json
import subprocess
import sys
import threading
from datetime import date
from pathlib import PurePosixPath

import pytest

from remit import File, ToolContext, tool
from remit.tools import threads
from remit.tools.base import ToolInvocation
from remit.tools.function_tool import FunctionTool


def run(function):
    return FunctionTool(tool(name="sample")(function)).run({}, ToolInvocation(ToolContext(), None))


class Label(str):
    pass


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ("plain €", "plain €"),
        ("broken \udc80", "broken ?"),
        (Label("label"), "label"),
        (None, "null"),
        ({"due": date(2026, 1, 31), "at": PurePosixPath("a/b")}, '{"due":"2026-01-31","at":"a/b"}'),
        ({"a": 1}.keys(), '["a"]'),
        (["\udc80"], r"['\udc80']"),
    ],
)
async def test_any_result_becomes_text(result, text):
    output = await run(lambda: result)
    assert (type(output.text), output.text, output.files) == (str, text, ())


async def test_returned_files_become_artifacts():
    report = File("report.csv", "\ufeffa,b")
    assert (report.text, report.media_type) == ("a,b", "text/csv")
    assert (await run(lambda: report)).files == (report,)
    output = await run(lambda: ["done", report])
    assert output.files == (report,)
    assert json.loads(output.text) == ["done", {"file": "report.csv", "media_type": "text/csv", "size": 6}]


@pytest.mark.parametrize("error", [ValueError, SystemExit, KeyboardInterrupt, asyncio.CancelledError, StopIteration])
async def test_whatever_a_tool_raises_is_an_exception(error):
    def blocking():
        raise error

    async def waiting():
        raise error

    for function in (blocking, waiting):
        with pytest.raises(ValueError if error is ValueError else RuntimeError):
            await run(function)


@pytest.mark.parametrize("fail", [json.loads, sys.exit])
async def test_a_failure_names_the_last_line_in_the_tools_own_file(fail):
    def failing():
        return fail("")

    sample = FunctionTool(tool(failing))
    (error,) = await asyncio.gather(sample.run({}, ToolInvocation(ToolContext(), None)), return_exceptions=True)
    assert sample.describe(error).endswith(f" (test_running.py, line {failing.__code__.co_firstlineno + 1})")


async def test_a_tool_that_cancels_its_task_does_not_cancel_the_caller():
    async def rude():
        asyncio.current_task().cancel()
        await asyncio.sleep(1)

    with pytest.raises(RuntimeError, match="CancelledError"):
        await run(rude)


async def test_the_caller_can_cancel_a_tool():
    stopped = asyncio.Event()

    async def slow():
        try:
            await asyncio.sleep(60)
        finally:
            stopped.set()

    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.05):
            await run(slow)
    assert stopped.is_set()


async def test_an_async_tool_under_a_plain_decorator_is_awaited():
    async def inner():
        return "done"

    assert (await run(functools.wraps(inner)(lambda: inner()))).text == "done"


async def test_a_thousand_blocked_tools_all_start(monkeypatch):
    monkeypatch.setattr(threads, "IDLE_SECONDS", 0.1)
    barrier = threading.Barrier(1000, timeout=60)
    waiter = FunctionTool(tool(name="wait")(lambda: barrier.wait()))
    outputs = await asyncio.gather(*(waiter.run({}, ToolInvocation(ToolContext(), None)) for _ in range(1000)))
    assert len({output.text for output in outputs}) == 1000
    async with asyncio.timeout(30):
        while threads._idle:
            await asyncio.sleep(0.05)


async def test_threads_are_reused_and_carry_context_variables():
    variable = contextvars.ContextVar("variable")
    seen = []
    for number in range(3):
        variable.set(number)
        await run(lambda: seen.append((variable.get(), threading.current_thread())))
    assert seen == [(number, seen[0][1]) for number in range(3)]
    assert seen[0][1] is not threading.current_thread()


def test_a_stuck_tool_does_not_keep_the_process():
    code = """
import asyncio, threading
from remit.tools.threads import run_in_thread
try:
    asyncio.run(asyncio.wait_for(run_in_thread(threading.Event().wait), 0.05))
except TimeoutError:
    print("gave up")
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=30) == "gave up\n"
