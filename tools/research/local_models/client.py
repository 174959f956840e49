"""Asks the process that holds the local models. A worker has one, which starts at its first use."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ....api.entities import EntityKind
from ....base.errors import RemitError
from ...documents.pool import ProcessEndedError, ProcessPool

MOST_SECONDS = 1800
"""For one request, which may have to download its model first."""
_PASSED_ON = ("HF_", "XDG_CACHE_HOME", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


class FoundName(Struct, frozen=True, array_like=True):
    """A name as a text spells it."""

    text: str
    kind: EntityKind


class ModelRequest(Struct, frozen=True):
    """Texts for one model. With none, the model is only loaded."""

    job: Literal["vectors", "names"]
    source: str
    texts: Sequence[str]


class ModelAnswer(Struct, frozen=True):
    """For each text its vector as 32-bit floats, or its names. Or else what went wrong, which quotes no text."""

    vectors: list[bytes] = []
    names: list[list[FoundName]] = []
    problem: str = ""


_pools: dict[asyncio.AbstractEventLoop, ProcessPool[ModelAnswer]] = {}
_tasks: set[asyncio.Task[object]] = set()


def model_source(model: str, own_folder: str, beside: Path) -> str:
    """What a request calls a model that is configured by its name, or by a folder relative to `beside`."""
    return str((beside / Path(own_folder.strip()).expanduser()).absolute()) if own_folder.strip() else model.strip()


async def ask(request: ModelRequest) -> ModelAnswer:
    """Raises RemitError. If the caller gives up, the request goes on, so that a slow download ends all the same."""
    answer = await asyncio.shield(start(request))
    if answer.problem:
        raise RemitError("unavailable", answer.problem)
    return answer


def start(request: ModelRequest) -> asyncio.Task[ModelAnswer]:
    if (pool := _pools.get(loop := asyncio.get_running_loop())) is None:
        passed = {name: value for name, value in os.environ.items() if name.upper().startswith(_PASSED_ON)}
        module = f"{__package__}.process"
        pool = _pools[loop] = ProcessPool(module, ModelAnswer, size=1, environment=passed | _NO_TELEMETRY, keeps=True)
        _tasks.add(closing := asyncio.create_task(_close_with_loop(loop)))
        closing.add_done_callback(_tasks.discard)
    _tasks.add(task := asyncio.create_task(_answer(pool, request)))
    task.add_done_callback(_tasks.discard)
    return task


async def _answer(pool: ProcessPool[ModelAnswer], request: ModelRequest) -> ModelAnswer:
    try:
        return await pool.ask(request, MOST_SECONDS)
    except (ProcessEndedError, TimeoutError, OSError):
        return ModelAnswer(problem="the models' process ended; it needs remit[research], and 1.5 GB at most")


async def _close_with_loop(loop: asyncio.AbstractEventLoop) -> None:
    try:
        await asyncio.Future()
    finally:
        await _pools.pop(loop).close()
