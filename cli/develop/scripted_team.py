"""A broker, the API and a worker whose models are scripts, for synchronous tests."""

import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from anyio.from_thread import BlockingPortal, start_blocking_portal
from msgspec import json
from msgspec.structs import force_setattr, replace

from ...base.errors import RemitError
from ...base.json import Json
from ...base.text import quoted
from ...broker.connection.address import ServerAddress
from ...broker.home import Home
from ...client.over_nats import NatsClient
from ...config.agents import AgentSettings
from ...config.loading import load_settings
from ...config.mcp import DIRECT_AGENT
from ...config.settings import Settings
from ...config.users import cleaned
from ...events.ids import is_user
from ...gateway.serve import serving
from ...llm.prices import may_be_listed
from ...llm.settings import ModelSettings, ScriptCall, ScriptReply
from ..runtime import startup

Reply = str | Json | tuple[str, Json] | list[tuple[str, Json]]
"""An answer as text or as data, a call, or several calls in one step."""
Replies = Sequence[Reply] | Mapping[str, Sequence[Reply]]
"""One agent's replies, or those of several by name."""
Scripts = Mapping[str, tuple[ScriptReply, ...]]

_PORT = "REMIT_NATS_PORT"


@dataclass(frozen=True)
class ScriptedTeam:
    """The running agents of one conversation, which starts at `agent`."""

    portal: BlockingPortal
    client: NatsClient
    agent: str
    models: Mapping[str, ModelSettings]
    """By agent, for those that have their tools."""

    def rescript(self, scripts: Scripts) -> None:
        """Replace all replies. The worker stays, and with it what a lifespan has opened."""
        if unknown := sorted(scripts.keys() - self.models.keys()):
            raise ValueError(
                f"{quoted(unknown[0])} was not started; name it in the conversation's first call, "
                f"as in delegates={{{unknown[0]!r}: []}}"
            )
        for name, model in self.models.items():
            force_setattr(model, "replies", scripts.get(name, ()))


def scripts_of(agent: str, replies: Replies, delegates: Mapping[str, Sequence[Reply]] | None) -> Scripts:
    given = {**(delegates or {}), **(replies if isinstance(replies, Mapping) else {agent: replies})}
    for name, each in given.items():
        if isinstance(each, str) or not isinstance(each, Sequence):
            raise TypeError(f"the replies of {name} must be a list with one for each step")
    return {name: tuple(map(_step, each)) for name, each in given.items()}


@contextmanager
def start_team(config: Path, home: Path, agent: str, scripts: Scripts, user: str) -> Iterator[ScriptedTeam]:
    """Start a broker, the API and a worker with scripted models."""
    settings = load_settings(config.absolute())
    startup.check_agents(settings, [agent])
    if not (scripts.get(agent) or settings.agents[agent].workflow or settings.agents[agent].code):
        raise TypeError(f"the replies of {agent} must be a list with one for each step")
    settings = _scripted(settings, scripts := {agent: (), **scripts})
    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())
        with pytest.MonkeyPatch.context() as patch:  # These are read at the start. A test is to export no trace.
            for name in [name for name in os.environ if name.startswith("OTEL_") or name == "REMIT_REPLICAS"]:
                patch.delenv(name)
            running = _running(settings, Home(home), checked_user(user))
            client = stack.enter_context(portal.wrap_async_context_manager(running))
        yield ScriptedTeam(portal, client, agent, {name: settings.models[name] for name in scripts})


def checked_user(user: str) -> str:
    """Refuse a malformed user name: it becomes part of a subject, and the broker would hang up."""
    if not is_user(user := user.strip()):
        raise ValueError(f"user {quoted(user)} is not 1 to 128 characters without spaces, '.', '*' or '>'")
    return user


def _scripted(settings: Settings, scripts: Scripts) -> Settings:
    """Replace every model by a script, so that nothing is left that could reach a real model or a remote agent."""
    agents, models = dict[str, AgentSettings](), dict[str, ModelSettings]()
    named = (each for agent in settings.agents.values() for each in cleaned(agent.delegates) if ":" not in each)
    for name in {*settings.agents, *named} - {*scripts, DIRECT_AGENT}:
        # Its task fails at the first step. With no worker at all, it would wait for one.
        models[name] = ModelSettings("script", replies=(ScriptReply(),))
        force_setattr(models[name], "replies", ())
        agent = settings.agents.get(name, AgentSettings())
        agents[name] = AgentSettings(agent.description, model=name, skills=agent.skills)
    for name, steps in scripts.items():
        agent = settings.agents.get(name, AgentSettings())
        real = settings.models.get(agent.model)
        kept = ("max_output_tokens", "context_window", "input_price", "output_price", "cached_price")
        given = {key: getattr(real, key) for key in (*kept, "cache_write_price")} if real else {}
        if real and real.input_price is None and may_be_listed(real):  # So that a cost limit does not stop the test.
            given |= {"input_price": 0, "output_price": 0}
        models[name] = ModelSettings("script", replies=(ScriptReply(),), **given)
        force_setattr(models[name], "replies", steps)
        agents[name] = replace(agent, model=name, remote=None)
        models = (dict.fromkeys(settings.models, models[name]) if agent.workflow else {}) | models  # Nodes name them.
    # Tools run in the test's own process, where `monkeypatch` reaches them.
    return replace(settings, agents=agents, models=models, worker=replace(settings.worker, tool_processes=0))


def _step(reply: Reply) -> ScriptReply:
    if isinstance(reply, str):
        return ScriptReply(reply)
    if isinstance(reply, dict):
        return ScriptReply(json.encode(reply).decode())
    calls = reply if isinstance(reply, list) else [reply]
    if not all(isinstance(each, tuple) and len(each) == 2 and isinstance(each[1], dict) for each in calls):
        raise TypeError(f"a reply is text, a dict, a (tool, arguments) pair or a list of pairs, not {quoted(reply)}")
    return ScriptReply(calls=tuple(ScriptCall(*each) for each in calls))


@asynccontextmanager
async def _running(settings: Settings, home: Home, user: str) -> AsyncIterator[NatsClient]:
    async with AsyncExitStack() as stack:
        runtime = await startup.start_runtime(stack, await _start_broker(stack, home), home, settings, "test")
        # Without an HTTP port, and without the file's settings, so that no webhook is called.
        await stack.enter_async_context(serving(runtime, home, None, Settings()))
        await startup.start_worker(stack, runtime, settings, ())
        yield NatsClient(runtime.connection, user, "own")


async def _start_broker(stack: AsyncExitStack, home: Home) -> ServerAddress:
    """On the port that is set, unless `remit up` or another test has it. Never on the usual one unasked."""
    if os.environ.get(_PORT, "").strip():
        try:
            return (await startup.start_broker(stack, home, Settings()))[0]
        except RemitError as error:
            if not error.message.startswith("cannot listen on port"):
                raise
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(_PORT, "0")
        return (await startup.start_broker(stack, home, Settings()))[0]
