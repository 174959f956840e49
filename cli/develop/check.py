"""`remit check`: test each part of a setup. No check depends on another, except where it would repeat a failure."""

import asyncio
import sys
from collections.abc import Awaitable
from contextlib import redirect_stdout
from typing import Any

import click
from msgspec.structs import replace

from ...actors.code.own_tool import OwnTool
from ...actors.composition import build_registry, planner_for
from ...actors.decisions.context import Agent
from ...base.errors import RemitError
from ...base.json import Json
from ...broker.connection.address import find_server
from ...broker.connection.connect import connect
from ...broker.connection.server_fitness import require_fit
from ...broker.deployment import check_key, read_manifest, require_jetstream, wanted_replicas
from ...broker.home import Home
from ...broker.jetstream.streams import Streams
from ...broker.server.binary import find_binary
from ...broker.server.embedded_store import require_readable
from ...config.loading import load_function_tools
from ...config.settings import Settings
from ...config.sources import sources_for
from ...events.crypto.signing import Roots
from ...events.values import Message, Prompt
from ...llm.build import build_model
from ...llm.model import Completion, ModelError
from ...llm.settings import ModelSettings
from ...telemetry.logs import configure_logs
from ...tools.registry import ToolSource
from ...tools.sandbox.source import SandboxSource
from ..invocation import Invocation, config_option, json_option, pass_invocation
from ..runtime import stopping
from ..terminal import output
from ..terminal.sanitize import as_json
from .integration_checks import integration_checks
from .trial_prompts import trial_prompts

_TIMEOUT_SECONDS = 90
_OUTPUT_TOKENS = 64
_EMPTY_REPLY = "model_empty_reply"


@click.command()
@json_option
@config_option
@pass_invocation
def check(invocation: Invocation) -> int:
    """Test the configuration, broker, models, servers and sandbox.

    It sends each model one small request, and one with each agent's tools and output schema, which a provider may
    bill. No tool runs. Exits with 1 if a check fails.
    """
    configure_logs(default_level="error")
    with redirect_stdout(sys.stderr):  # Tool files may print.
        checks = stopping.run(_run_all(invocation))
    is_ok = all(each["ok"] for each in checks)
    if invocation.json:
        print(as_json({"ok": is_ok, "checks": checks}))
    else:
        width = max(len(each["name"]) for each in checks)
        for each in checks:
            mark = ("ok     ", "green") if each["ok"] else ("FAILED ", "bold red")
            name = output.line(each["name"])
            name.align("left", width + 2)
            output.say(mark, name, output.line(each["detail"]))
    return 0 if is_ok else 1


async def _run_all(invocation: Invocation) -> list[Json]:
    try:
        settings = invocation.settings(required=True)
    except RemitError as error:
        return [_result("configuration", False, error.message), await _outcome("broker", _broker())]
    functions: set[str] = set()
    files = await _outcome("tool files", _tool_files(settings, functions))
    kinds = dict.fromkeys(settings.mcp_servers, "MCP server") | dict.fromkeys(settings.apis, "API")
    sources = [
        _outcome("sandbox", each.check())
        if isinstance(each, SandboxSource)
        else _outcome(f"{kinds.get(each.name, 'tools for')} {each.name}", _source(each))
        for each in sources_for(settings, None, functions)
    ]
    others = [_outcome("broker", _broker())]
    others += [_outcome(f"model {name}", _model(name, model)) for name, model in settings.models.items()]
    remote = [name for name, agent in settings.agents.items() if agent.remote]
    others += [_outcome(f"remote agent {name}", _remote(name, settings)) for name in remote]
    others += [_outcome(*each) for each in integration_checks(settings)]
    opened, rest = await asyncio.gather(asyncio.gather(*sources), asyncio.gather(*others))
    checks = [_result("configuration", True, str(settings.path)), files, *opened]
    trials: dict[str, list[tuple[str, Prompt]]] = {}
    if all(each["ok"] for each in checks):
        described: list[Json] = []
        checks += [await _outcome("agents", _agents(settings, trials, described)), *described]
    answered = {each["name"] for each in rest if each["ok"]}
    real = {name for name, model in settings.models.items() if model.provider != "script"}
    # One after another, since a local server may answer only one request at a time.
    for agent, prompts in trials.items():
        if sendable := [(name, prompt) for name, prompt in prompts if name in real and f"model {name}" in answered]:
            rest.append(await _outcome(f"agent {agent}", _agent_requests(sendable, settings), len(sendable)))
    return [*checks, *rest]


def _result(name: str, is_ok: bool, detail: str) -> Json:
    return {"name": name, "ok": is_ok, "detail": detail}


async def _outcome(name: str, check: Awaitable[str], requests: int = 1) -> Json:
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS * requests):
            return _result(name, True, await check)
    except RemitError as error:
        return _result(name, False, error.message)
    except TimeoutError:
        return _result(name, False, "no answer came in time")
    except Exception as error:
        return _result(name, False, f"{type(error).__name__}: {error}")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


async def _tool_files(settings: Settings, names: set[str]) -> str:
    """`names` gets the names of their tools."""
    names.update(load_function_tools(settings))
    return f"{_count(len(names), 'tool')} in {_count(len(settings.tools), 'file')}"


async def _source(source: ToolSource) -> str:
    try:
        await source.open(lambda: None)
        if source.problem:
            raise RemitError("unreachable", source.problem)
        left_out = f", without {', '.join(source.left_out)} (`remit tools` says why)" if source.left_out else ""
        return f"{_count(len(source.tools), 'tool')}{left_out}; none was called"
    finally:
        await source.close()


async def _agents(settings: Settings, trials: dict[str, list[tuple[str, Prompt]]], described: list[Json]) -> str:
    """Build every local agent, which finds clashes between sources, and rules for tools that no source has.

    `trials` gets what each would send to its models, and `described` a result for each one with `code`.
    """
    if not settings.agents:
        raise RemitError("config", f"{settings.path} defines no agent; add a table such as [agents.assistant]")
    local = [name for name, agent in settings.agents.items() if agent.remote is None]
    async with build_registry(settings, local, all_sources=True) as registry:
        trials.update((name, list(trial_prompts(agent, settings))) for name, agent in registry.agents.items())
        coded = (agent for name, agent in registry.agents.items() if settings.agents[name].code)
        described += [_result(f"code of {agent.name}", True, _own_tools(agent)) for agent in coded]
        return ", ".join(settings.agents)


def _own_tools(agent: Agent) -> str:
    """Say how each of the code's own tools is governed, so that a missing rule or effect shows."""
    assert agent.planner is not None
    seen, said = {tool.name for tool in agent.planner.tools}, list[str]()
    for name, tool in agent.tools.items():
        if isinstance(tool, OwnTool):
            how = "denied" if (policy := agent.rules[name].policy) == "deny" else f"{policy}, {tool.effect}"
            said.append(f"{name} ({how}{'' if name in seen else ', seen only in a run'})")
    return f"its own tools: {', '.join(said)}" if said else "it has no tools of its own"


async def _broker() -> str:
    home = Home.from_environment()
    if (address := find_server(home)) is None:
        require_readable(home, binary := await asyncio.to_thread(find_binary))
        return f"none is up; `remit up` will start {binary}"
    connection = await connect(address, name="remit check", forever=False)
    try:
        if user := address.remit_user:  # Such a login may not ask about JetStream.
            return f"{address} takes the login of {user}"
        await require_jetstream(connection)
        await connection.open_fast_requests()
        record = await read_manifest(Streams(connection))
        notes = await require_fit(connection, record.replicas if record else wanted_replicas(connection))
        if record is None:
            return "; ".join([f"{address} has JetStream, and no journal yet", *notes])
        if (secret := home.deployment_key(create=False)) is None:
            raise RemitError("no_key", f"{address} has a journal, but there is no deployment key; set REMIT_KEY")
        check_key(record, Roots(secret), home)
        return "; ".join([f"{address} has a journal, and the deployment key fits it", *notes])
    finally:
        await connection.close()


async def _model(name: str, settings: ModelSettings) -> str:
    if settings.provider == "script":
        return f"a script of {_count(len(settings.replies), 'step')}; nothing was sent"
    completion = await _send(name, settings, Prompt("Reply with one word.", (Message("user", "Say OK."),)))
    size = f", of {completion.usage.tokens} tokens" if completion else ""
    return f"{settings.model} at {settings.url} answered one real request{size}"


async def _agent_requests(prompts: list[tuple[str, Prompt]], settings: Settings) -> str:
    for name, prompt in prompts:
        await _send(name, settings.models[name], prompt)
    models = ", ".join(dict.fromkeys(name for name, _ in prompts))
    tools = _count(max(len(prompt.tools) for _, prompt in prompts), "tool")
    schema = " and its output schema" if any(prompt.output_schema for _, prompt in prompts) else ""
    return f"{models} took {_count(len(prompts), 'real request')} with {tools}{schema}; no tool ran"


async def _send(name: str, settings: ModelSettings, prompt: Prompt) -> Completion | None:
    """Ask one model once. None if it took the request, but wrote nothing in so few tokens."""
    alone = replace(
        settings, fallbacks=(), retries=0, max_output_tokens=min(settings.max_output_tokens, _OUTPUT_TOKENS)
    )
    model = build_model(name, {name: alone})
    try:
        return await model.complete(prompt, 1, lambda text, restart=False: None)
    except ModelError as error:
        if error.code == _EMPTY_REPLY:
            return None
        raise
    finally:
        await model.close()


async def _remote(name: str, settings: Settings) -> str:
    planner: Any = planner_for(name, settings)
    try:
        return await planner.check()
    finally:
        await planner.close()
