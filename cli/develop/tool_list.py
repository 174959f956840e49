"""The list that `remit tools` prints."""

import sys
from contextlib import redirect_stdout

from ...actors.composition import build_registry
from ...actors.decisions.context import Agent
from ...base.errors import RemitError, suggestion
from ...base.json import Json
from ...config.settings import Settings
from ..invocation import Invocation
from ..runtime import stopping
from ..terminal import output
from ..terminal.sanitize import as_json


def list_tools(invocation: Invocation, agent: str | None) -> None:
    settings = invocation.settings(required=True)
    if agent is not None and agent not in settings.agents:
        raise RemitError("config", f"{settings.path} has no agent {agent!r}; {suggestion(agent, settings.agents)}")
    with redirect_stdout(sys.stderr):  # Tool files may print.
        found = stopping.run(_survey(settings, agent))
    if invocation.json:
        print(as_json(found))
        return
    rows = [
        [each["name"], tool["name"], tool["effect"], tool["policy"], tool["group"], _notes(tool)]
        for each in found["agents"]
        for tool in each["tools"]
    ]
    if rows:
        output.table(["AGENT", "TOOL", "EFFECT", "POLICY", "GROUP", "DESCRIPTION"], rows)
    if idle := [each["name"] for each in found["agents"] if not each["tools"]]:
        output.say(output.line(f"No tools: {', '.join(idle)}", "dim"))
    warnings = [f"{source} cannot be used now: {problem}" for source, problem in found["problems"].items()]
    if found["unused"]:
        warnings.append(f"no agent may use {', '.join(found['unused'])}; an agent's `tools` or `groups` allows them")
    for warning in warnings:
        output.say(("warning: ", "bold yellow"), output.line(warning), stderr=True)


async def _survey(settings: Settings, only: str | None) -> Json:
    names = [name for name, agent in settings.agents.items() if agent.remote is None]
    async with build_registry(settings, names, all_sources=True) as registry:
        offered = {name: _offered(agent) for name, agent in registry.agents.items()}
        used = {tool["name"] for tools in offered.values() for tool in tools}
        return {
            "agents": [
                {"name": name, "tools": offered.get(name, [])} for name in settings.agents if only in (None, name)
            ],
            "unused": [name for name in registry.registry.tools if name not in used],
            "problems": {name: source.problem for name, source in registry.registry.sources.items() if source.problem},
        }


def _offered(agent: Agent) -> list[Json]:
    return [
        {
            "name": tool.spec.name,
            "effect": tool.effect,
            "policy": tool.rule.policy,
            "propose_if": [str(condition) for condition in tool.rule.propose_if],
            "deny_if": [str(condition) for condition in tool.rule.deny_if],
            "group": agent.tools[tool.spec.name].group,
            "untrusted": tool.untrusted,
            "description": tool.spec.description,
            "parameters": tool.spec.parameters,
        }
        for tool in agent.definition.tools
        if tool.spec.name in agent.card.tools
    ]


def _notes(tool: Json) -> str:
    notes = [f"{policy} if {condition}" for policy in ("deny", "propose") for condition in tool[f"{policy}_if"]]
    notes += ["untrusted"] * tool["untrusted"]
    return " ".join([*(f"[{note}]" for note in notes), tool["description"].strip().partition("\n")[0]])
