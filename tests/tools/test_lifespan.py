"""Lifespans and instruction functions as people write them, and the mistakes they make."""

import asyncio
from contextlib import asynccontextmanager, contextmanager

import pytest

from remit import RemitError, lifespan
from remit.actors.composition import build_registry
from remit.config.loading import load_settings
from remit.tools import lifespan as lifespans
from remit.tools.lifespan import Lifespan, LifespanError, is_lifespan
from remit.tools.processes.local import LocalLifespan


def kinds(seen):
    def plain():
        yield seen
        seen.append("closed")

    async def not_plain():
        yield seen
        seen.append("closed")

    return [
        lifespan(plain),
        lifespan(not_plain),
        contextmanager(lifespan(plain)),
        lifespan(asynccontextmanager(not_plain)),
    ]


async def test_each_kind_opens_once_and_closes():
    for function in kinds(seen := []):
        assert is_lifespan(function)
        held = Lifespan(function)
        await asyncio.gather(held.open(), held.open())
        assert held.shared is seen and not seen
        await held.close()
        assert seen.pop() == "closed" and not seen


async def test_a_write_keeps_it_open_past_the_workers_stop():
    local = LocalLifespan(kinds(seen := [])[1])
    async with local.used(is_write=True):
        await local.close()
        assert not seen
    assert seen == ["closed"]


async def test_one_that_hangs_or_yields_nothing_says_so(monkeypatch):
    async def hangs():
        yield await asyncio.Event().wait()

    monkeypatch.setattr(lifespans, "OPEN_SECONDS", 0.01)
    with pytest.raises(LifespanError, match="did not open within"):
        await Lifespan(hangs).open()
    with pytest.raises(LifespanError, match="it must yield"):
        await Lifespan(lambda: 1).open()
    with pytest.raises(TypeError, match="takes no arguments"):
        lifespan(lambda app: None)


@pytest.mark.parametrize(
    ("reference", "code", "message"),
    [
        ("code.py", "", "instructions_from: expected a file or module and a function"),
        ("code.py:gret", "def greet(): ...", "no function 'gret'; did you mean 'greet'"),
        ("code.py:greet", "def greet(name: str): ...", "only a ToolContext, and needs 'name'"),
        ("code.py:greet", "@remit.tool\ndef greet(): ...", "remove its @tool"),
        ("", "@remit.lifespan\ndef a(): yield\n@remit.lifespan\ndef b(): yield", "there already is a lifespan"),
    ],
)
def test_mistakes_are_found_at_the_start(tmp_path, reference, code, message):
    (tmp_path / "code.py").write_text(f"import remit\n{code}")
    (config := tmp_path / "remit.toml").write_text(
        'tools = ["code.py"]\n[models.default]\nprovider = "script"\nreplies = [{ text = "Hi." }]\n'
        f'[agents.a]\ninstructions_from = "{reference}"'
    )
    with pytest.raises(RemitError, match=message):
        build_registry(load_settings(config), ["a"])
