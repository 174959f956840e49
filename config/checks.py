"""What the types of remit.toml cannot say: names that must exist, and rules that must make sense."""

import re
from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from ..base.errors import RemitError, suggestion
from ..base.json_schema import check_schema
from ..base.text import quoted
from ..base.validation import Location, MismatchError
from ..events.values import Policy
from ..llm.prices import may_be_listed
from ..llm.settings import ModelSettings
from ..tools.base import RESERVED_NAMES, Tool, is_tool_name
from ..tools.openapi.settings import check_apis
from ..tools.research.settings import check_providers
from .a2a import check_a2a
from .agents import AgentSettings, RuleSettings, SkillSettings
from .listeners import check_listeners
from .notifications import check_notifications
from .oidc import check_oidc
from .remote import check_remote
from .rules import check_arguments_named, rule_of
from .settings import ConfigFile
from .urls import check_base_url
from .users import check_people, check_users, cleaned
from .webhook import check_webhook

SCHEMA_KEYS = ("input_schema", "output_schema")


def check_document(document: ConfigFile) -> None:
    _check_models(document.models)
    check_users(document.users, document.roles)
    check_webhook(document.webhook)
    check_listeners(document.listeners, document.users)
    check_notifications(document.notifications, document.users, document.roles)
    check_oidc(document.oidc, document.users, document.roles)
    check_base_url(document.console.url, ("console", "url"))
    check_apis(document.apis)
    check_a2a(document.a2a)
    _check_groups(document)
    _check_providers(document)
    _check_listers(document)
    _check_agents(document)


def _check_providers(document: ConfigFile) -> None:
    providers = document.research.providers if document.research else {}
    check_providers(providers)
    for name, provider in providers.items():
        check_people(provider.who, document.users, document.roles, ("research", "providers", name, "who"))


def _check_listers(document: ConfigFile) -> None:
    """Refuse a `tools_from` who could never connect, since the server's agents would then always fail."""
    for name, server in document.mcp_servers.items():
        if server.oauth and not server.disabled:
            check_people([server.oauth.tools_from], document.users, (), ("mcp_servers", name, "oauth", "tools_from"))


def _check_groups(document: ConfigFile) -> None:
    """Refuse two sources of one name, since rules and rights refer to a group by it."""
    taken = {Path(source.strip()).name.removesuffix(".py").rpartition(".")[2] for source in document.tools}
    for table, names in (("mcp_servers", document.mcp_servers), ("apis", document.apis)):
        for name in names:
            _check_agent_name(name, (table, name))
            if name in taken:
                raise MismatchError((table, name), "a tool file, server or API already has this name; choose another")
            taken.add(name)


def _check_models(models: Mapping[str, ModelSettings]) -> None:
    for name, model in models.items():
        for fallback in model.fallbacks:
            _check_model_name(fallback, models, ("models", name, "fallbacks"))
    try:
        TopologicalSorter({name: model.fallbacks for name, model in models.items()}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise MismatchError(("models", cycle[0], "fallbacks"), f"they form a cycle: {' -> '.join(cycle)}") from None


def _check_model_name(name: str, models: Collection[str], location: Location) -> None:
    if name not in models:
        hint = suggestion(name, models) if models else "add a table such as [models.default]"
        raise MismatchError(location, f"there is no model {quoted(name)}; {hint}")


def _check_agents(document: ConfigFile) -> None:
    for name, agent in document.agents.items():
        location = ("agents", name)
        _check_agent_name(name, location)
        if document.has_model(name):
            _check_model_and_prompt(document, agent, location)
        if agent.remote and agent.workflow:
            raise MismatchError(location, "an agent has a `workflow` or is `remote`, not both")
        _check_code(agent, location)
        if agent.remote and agent.memory:
            raise MismatchError((*location, "memory"), "a remote agent keeps its own")
        if agent.remote:
            check_remote(agent.remote, (*location, "remote"))
        for delegate in cleaned(agent.delegates):  # It may be defined in another worker's file.
            if delegate != "skill:*":
                _check_agent_name(delegate.removeprefix("skill:"), (*location, "delegates", delegate))
        for successor in agent.handoffs:
            _check_agent_name(successor.strip(), (*location, "handoffs", successor))
        _check_research_first(document, agent, (*location, "research_first"))
        _check_schemas(agent, location)
        for skill_name, skill in agent.skills.items():
            _check_agent_name(skill_name, (*location, "skills", skill_name))
            _check_schemas(skill, (*location, "skills", skill_name))
        _check_rules(document, agent, location)


def _check_code(agent: AgentSettings, location: Location) -> None:
    if agent.code is not None and not agent.code.strip():
        raise MismatchError((*location, "code"), 'expected a file and a name in it, as in "support.py:agent"')
    if agent.code and (agent.workflow or agent.remote):
        raise MismatchError(location, "an agent has only one of `code`, `workflow` and `remote`")
    for key in ("deps", "effects", "subagents"):
        if getattr(agent, key) and not agent.code:
            raise MismatchError((*location, key), "it is only for an agent with `code`")
    for key, names in (("tools", agent.tools), ("effects", agent.effects), ("subagents", cleaned(agent.subagents))):
        for name in names if agent.code else ():
            if name in RESERVED_NAMES:
                _check_tool(name, (), (), (*location, key, name))
            if not is_tool_name(name):
                raise MismatchError((*location, key, name), "a tool's name is 1 to 64 of A-Z, a-z, 0-9, _ and -")


def _check_model_and_prompt(document: ConfigFile, agent: AgentSettings, location: Location) -> None:
    _check_model_name(agent.model, document.models, (*location, "model"))
    for model in (agent.model, *document.models[agent.model].fallbacks):
        used = document.models[model]
        if document.limits.cost is not None and used.input_price is None and not may_be_listed(used):
            raise MismatchError(("models", model), "limits.cost needs its 'input_price' and 'output_price'")
    if agent.prompt and (server := agent.prompt.server) not in document.mcp_servers:
        hint = suggestion(server, document.mcp_servers)
        raise MismatchError((*location, "prompt", "server"), f"there is no MCP server {quoted(server)}; {hint}")


def _check_research_first(document: ConfigFile, agent: AgentSettings, location: Location) -> None:
    is_allowed = "research" in agent.tools or "research" in agent.groups or agent.default_policy != "deny"
    if agent.research_first and not (document.research and is_allowed):
        raise MismatchError(location, 'it needs a [research] table, and research = "auto" among its tools')
    try:
        re.compile(str(agent.research_first))
    except re.error as error:
        raise MismatchError(location, f"expected true, or a regular expression: {error}") from None


def _check_schemas(table: AgentSettings | SkillSettings, location: Location) -> None:
    for key in SCHEMA_KEYS:
        if isinstance(schema := getattr(table, key), dict):
            try:
                check_schema(schema)
            except RemitError as error:
                raise MismatchError((*location, key), error.message) from None


def _check_rules(document: ConfigFile, agent: AgentSettings, location: Location) -> None:
    rules: dict[Location, Policy | RuleSettings] = {location: agent.default_policy}
    rules |= {
        (*location, table, name): given
        for table in ("tools", "groups", "delegates", "handoffs")
        for name, given in getattr(agent, table).items()
    }
    for place, given in rules.items():
        rule = rule_of(agent, given, place)
        check_people(rule.approvers.who, document.users, document.roles, (*place, "approvers"))
        if place[2:3] == ("handoffs",):
            check_arguments_named(rule, {"agent", "reason"}, place)
        if place[2:3] == ("delegates",):
            check_arguments_named(rule, {"agent", "skill", "objective", "context", "inputs", "scope", "limits"}, place)


def check_tools_named(
    agent: AgentSettings,
    tools: Mapping[str, Tool],
    sources: Collection[str],
    unmarked: Collection[str],
    location: Location,
) -> None:
    """Raise MismatchError if the agent's table names a tool, group or argument that does not exist.

    `unmarked` names the functions in the tool files that are no tools.
    """
    groups = {*sources, *(tool.group for tool in tools.values())}
    for table, names in (("tools", tools), ("groups", groups)):
        for name, given in getattr(agent, table).items():
            place = (*location, table, name)
            if table == "tools" and agent.code and name not in tools:
                continue  # It may be the code's own, which is checked when that is loaded.
            if table == "tools":
                _check_tool(name, tools, unmarked, place)
            elif name not in groups:
                raise MismatchError(
                    place, f"no tool file, module, server or API has this name; {suggestion(name, names)}"
                )
            ruled = [tool for tool in tools.values() if name == (tool.name if table == "tools" else tool.group)]
            if not agent.memory and any(tool.is_memory for tool in ruled):
                raise MismatchError(place, "it needs memory = true")
            arguments = {argument for tool in ruled for argument in tool.spec.parameters.get("properties", ())}
            check_arguments_named(rule_of(agent, given), arguments, place)
    known = {
        "*",
        *tools,
        *(f"group:{group}" for group in groups),
        *([*agent.tools, *agent.effects] if agent.code else ()),
    }
    for name in cleaned(agent.untrusted):
        if name not in known:
            raise MismatchError((*location, "untrusted"), f"there is no tool {quoted(name)}; {suggestion(name, known)}")


def _check_agent_name(name: str, location: Location) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise MismatchError(location, "a name is 1 to 64 of A-Z, a-z, 0-9, _ and -")


def _check_tool(name: str, tools: Collection[str], unmarked: Collection[str], location: Location) -> None:
    if name in RESERVED_NAMES:
        raise MismatchError(location, "remove this: every agent may ask, and `delegates` says whom it may delegate to")
    if name not in tools:
        if name in unmarked:
            hint = f"the function {name} needs the decorator @tool above it"
        elif tools:
            hint = suggestion(name, tools)
        else:
            hint = 'none was found: mark it with @tool, and put tools = ["tools.py"] above the first table'
        raise MismatchError(location, f"unknown tool; {hint}")
