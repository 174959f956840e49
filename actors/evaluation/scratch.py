"""A deployment that lasts for one run of the cases, so that nothing of an evaluation reaches the real one."""

import os
import tempfile
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...base.json import Json
from ...broker.home import KEY_FILE, Home
from ...broker.jetstream.mailbox import Delivery
from ...broker.server.embedded import EmbeddedServer
from ...config.settings import Settings
from ...events.definition import Definition, OfferedTool
from ...tools.base import Tool, ToolFailedError, ToolInvocation
from ...tools.output import ToolOutput
from ..composition import build_registry
from ..decisions.context import Agent
from ..messaging.outbox import WorkMessage
from ..runtime import Runtime, open_runtime
from ..worker.hooks import BeforeCall
from ..worker.registry import AgentRegistry
from ..worker.worker import Worker

_REAL_DEPLOYMENT = ("REMIT_KEY", "REMIT_REPLICAS", "REMIT_NATS_PORT", "OTEL_")


@asynccontextmanager
async def scratch_deployment(
    settings: Settings, definitions: Sequence[Definition], before_call: BeforeCall
) -> AsyncGenerator[tuple[Runtime, AgentRegistry]]:
    """Start a broker in a temporary folder and a worker for all agents, whose every call passes `before_call`."""
    registry = build_registry(settings, list(settings.agents))
    for name, server in settings.mcp_servers.items():
        if server.oauth and name in registry.registry.sources:
            offered = {tool.spec.name: tool for each in definitions for tool in each.tools if tool.group == name}
            registry.registry.sources[name] = _RecordedSource(name, [*map(_Described, offered.values())])
    async with AsyncExitStack() as stack:
        home = Home(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="remit-eval-"))))
        with _own_environment():
            address = await stack.enter_async_context(EmbeddedServer(home))
            runtime = await stack.enter_async_context(open_runtime(address, home, settings, name="eval"))
        home.remove(KEY_FILE)  # What a killed evaluation leaves on the disk can then not be read.
        await stack.enter_async_context(_ClosedWorker(runtime, settings, registry, before_call))
        yield runtime, registry


@contextmanager
def _own_environment() -> Iterator[None]:
    """Hide the settings of the real deployment, which are read only at the start."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(_REAL_DEPLOYMENT)}
    os.environ["REMIT_NATS_PORT"] = "0"
    try:
        yield
    finally:
        del os.environ["REMIT_NATS_PORT"]
        os.environ.update(hidden)


class _ClosedWorker(Worker):
    async def _call_off(self, agent: Agent, work_message: WorkMessage, delivery: Delivery) -> bool:
        """Cancel nothing elsewhere: the task there is that of the recorded mission."""
        return True


class _Described(Tool):
    def __init__(self, tool: OfferedTool) -> None:
        super().__init__(
            spec=tool.spec,
            effect=tool.effect,
            group=tool.group,
            scopes=tool.scopes,
            untrusted=tool.untrusted,
            output_schema=tool.output_schema,
        )

    async def run(self, arguments: Json, run: ToolInvocation) -> ToolOutput:
        raise ToolFailedError("an evaluation runs no tool")


@dataclass
class _RecordedSource:
    """The tools that a server had in the recorded missions. It would list them only for a user's account."""

    name: str
    tools: Sequence[Tool]
    left_out: Sequence[str] = ()
    problem: str | None = "an evaluation has no account there, and knows only the tools of recorded missions"

    async def open(self, changed: Callable[[], None]) -> None:
        return

    async def close(self) -> None:
        return
