"""What becomes of calls beside one that blocks, and of a state that the worker builds."""

import asyncio
from dataclasses import dataclass
from types import SimpleNamespace

import msgspec
import psutil
import pytest

from remit import Replace
from remit.base import cpu_limit
from remit.tools.base import CrashedError, OverdueError
from remit.tools.processes import messages as m
from remit.tools.processes.pool import ToolProcesses
from remit.tools.workflow.state import StateType

CODE = b"""
import asyncio, time
from remit import tool

@tool(effect="read")
async def quick() -> str:
    "Wait a little."
    await asyncio.sleep(0.1)
    return "done"

@tool(effect="read")
async def block() -> str:
    "Block the loop."
    time.sleep(9999)

@tool(effect="read")
def leak() -> str:
    "Take 200 MB, and keep it."
    held = b"x" * 200_000_000
    time.sleep(9999)
"""


@pytest.fixture
async def call(monkeypatch):
    """Calls a tool under the default settings, on a machine with 300 MB."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=300e6))
    processes = ToolProcesses(m.LoadCode(["mine"], {"mine": ("/mine.py", CODE)}), 8, None)
    yield lambda name, seconds=1, **more: processes.call(
        "me", m.RunTool(("mine", name), 0, b"{}", None), seconds, **more
    )
    await processes.close()


async def test_calls_beside_one_that_blocks_get_their_results(call):
    await call("quick")
    calls = call("quick"), call("block"), call("quick", is_write=True)
    begun, blocked, unbegun_write = await asyncio.gather(*calls, return_exceptions=True)
    assert begun.text == unbegun_write.text == "done" and isinstance(blocked, OverdueError)


async def test_a_leak_ends_at_half_of_the_machines_memory(call):
    with pytest.raises(CrashedError):
        await call("leak", 30)


def test_a_state_that_computes_without_end_is_stopped(monkeypatch):
    @dataclass
    class State:
        number: Replace[int] = 0

        def __post_init__(self):
            while self.number:
                pass

    monkeypatch.setattr(cpu_limit, "CHECK_SECONDS", 0.01)
    with pytest.raises(msgspec.ValidationError, match="too long"):
        StateType(State).completed({"number": 1})
