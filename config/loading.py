"""Reads remit.toml. Every mistake is one line that names the file, the key and what was probably meant."""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import structlog

from ..base.errors import RemitError, suggestion
from ..base.files import read_text
from ..base.json import Json
from ..base.json_schema import check_schema
from ..base.validation import Location, MismatchError, build, conform
from ..tools.base import Tool
from ..tools.class_loading import load_class
from ..tools.guardrail import Guard
from ..tools.guards import PREPARATIONS
from ..tools.loading import MissingSourceError, load_guardrails, load_tools, unmarked_functions
from ..tools.mcp.settings import read_servers
from ..tools.registry import ToolRegistry
from ..tools.shapes.base import Shape
from ..tools.shapes.classes import class_named
from .checks import SCHEMA_KEYS, check_document, check_tools_named
from .env_file import load_env_file
from .mcp import DIRECT_AGENT, with_direct_agent
from .modules import shipped_tools
from .settings import ConfigFile, Settings
from .sources import memory_tools

log = structlog.get_logger()

_CURLY = re.compile(r"=[\s\[]*[\u2018-\u201e]")
_TOML_WORDS = {"object": "a table", "array": "a list", "str": "a string", "int": "an integer", "float": "a number"}


def load_settings(path: Path) -> Settings:
    """Read and check the file, and the `.env` beside it, without running any of the user's code. Raises RemitError."""
    text = ""
    load_env_file(path)
    try:
        data = tomllib.loads(text := _read_text(path))
        _read_schema_files(data, path.parent)
        _refuse_lists_of_names(data)
        document = build(conform(data, ConfigFile), ConfigFile)
        document = msgspec.structs.replace(
            document,
            agents=with_direct_agent(document.agents, document.mcp),
            mcp_servers=read_servers(document.mcp_servers, document.mcp_files, path.parent),
        )
        check_document(document)
    except FileNotFoundError:
        raise RemitError("config", f"{path} does not exist; `remit init` writes one, or use --config") from None
    except tomllib.TOMLDecodeError as error:
        hint = '; a value needs straight quotes ("), and the file has curly ones' if _CURLY.search(text) else ""
        raise RemitError("config", f"{path}: not valid TOML: {error}{hint}") from None
    except RecursionError:
        raise RemitError("config", f"{path}: nested too deeply") from None
    except MismatchError as error:
        raise _mistake(path, error) from None
    return Settings(path=path, **msgspec.structs.asdict(document))


def load_function_tools(settings: Settings) -> dict[str, Tool]:
    """The tools of the listed files. It also checks all that can be checked before a source is opened."""
    try:
        tools = load_tools(settings.tools, settings.folder)
        tools |= shipped_tools(settings.agents, tools, [*settings.mcp_servers, *settings.apis])
        tools |= memory_tools(settings, tools)
        if not (settings.mcp_servers or settings.apis or settings.research):
            _check_names(settings, settings.agents, tools)
        for name in settings.agents:
            load_guards(settings, name)
            load_classes(settings, name)
    except MissingSourceError as error:
        raise _mistake(settings.path, MismatchError(("tools",), error.message)) from None
    except MismatchError as error:
        raise _mistake(settings.path, error) from None
    return tools


def check_agent_tools(settings: Settings, agents: Iterable[str], registry: ToolRegistry) -> None:
    try:
        _check_names(settings, agents, registry.tools)
    except MismatchError as error:
        if not (away := [source.name for source in registry.sources.values() if source.problem]):
            raise _mistake(settings.path, error) from None
        log.warning("a tool is missing, perhaps only while its source is away", cause=str(error), away=",".join(away))


def _check_names(settings: Settings, agents: Iterable[str], tools: Mapping[str, Tool]) -> None:
    unmarked, sources = unmarked_functions(settings.tools, settings.folder), [*settings.mcp_servers, *settings.apis]
    for name in agents:
        check_tools_named(settings.agents[name], tools, sources, unmarked, ("agents", name))


def load_guards(settings: Settings, agent: str) -> tuple[Guard, ...]:
    available, listed = load_guardrails(settings.tools, settings.folder), settings.agents[agent].guardrails
    guards: list[Guard] = []
    for name, options in (listed if isinstance(listed, dict) else {name: {} for name in listed}).items():
        location = ("agents", agent, "guardrails", name)
        if (function := available.get(name.strip())) is None:
            raise MismatchError(location, f"unknown guardrail; {suggestion(name, available)}")
        guards.append(guard := Guard(function, options, location))
        if prepare := PREPARATIONS.get(guard.name):
            try:
                prepare(**guard.values)
            except ImportError:
                hint = "run `pip install '.[guardrails]'` in Remit's checkout"
                raise MismatchError(location, f"it needs the extra remit[guardrails]: {hint}") from None
            except RemitError as error:
                raise MismatchError(location, error.message) from None
    return tuple(guards)


def load_classes(settings: Settings, agent: str) -> dict[str, Shape]:
    """The classes that the agent and its skills have for schemas, by the text that names each."""
    table, shapes = settings.agents[agent], dict[str, Shape]()
    for place, each in [((), table), *((("skills", name), skill) for name, skill in table.skills.items())]:
        for key in SCHEMA_KEYS:
            if isinstance(reference := getattr(each, key), str):
                try:
                    shapes[reference] = load_class(reference, settings.folder)
                    check_schema(shapes[reference].schema)
                except RemitError as error:
                    raise MismatchError(("agents", agent, *place, key), error.message) from None
    return shapes


def _mistake(path: Path | None, error: MismatchError) -> RemitError:
    problem = re.sub(
        rf"\b(expected|got) ({'|'.join(_TOML_WORDS)})\b(?: \| null)?",
        lambda match: f"{match[1]} {_TOML_WORDS[match[2]]}",
        error.problem,
    )
    location = error.location[error.location[:2] == ("agents", DIRECT_AGENT) and len(error.location) > 2 :]
    return RemitError("config", f"{path or 'settings'}: {MismatchError(location, problem)}")


def _read_text(path: Path) -> str:
    try:
        return read_text(path)
    except FileNotFoundError:
        raise
    except UnicodeError:
        raise RemitError("config", f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise RemitError("config", f"{path} cannot be read: {error.strerror}") from None


def _read_schema_files(data: Json, folder: Path) -> None:
    """Puts each schema in place of its path. Anything malformed is left for the type check to report."""
    for table, key, location in _named_schemas(data):
        if not class_named(table[key]):
            table[key] = _read_schema(folder / table[key].strip(), location)


def schema_files(path: Path) -> list[Path]:
    """The schema files that a configuration names, even one that does not load."""
    try:
        data = tomllib.loads(_read_text(path))
        names = [table[key].strip() for table, key, _ in _named_schemas(data)]
        return [(path.parent / (class_named(name) or (name,))[0]).resolve() for name in names]
    except (OSError, ValueError, RuntimeError, RemitError, MismatchError):
        return []


def _named_schemas(data: Json) -> Iterator[tuple[Json, str, Location]]:
    for name, agent in _tables(data, "agents"):
        skills = [(("agents", name, "skills", skill), table) for skill, table in _tables(agent, "skills")]
        for location, table in ((("agents", name), agent), *skills):
            for key in SCHEMA_KEYS:
                if isinstance(table.get(key), str):
                    yield table, key, (*location, key)


def _refuse_lists_of_names(data: Json) -> None:
    """Explain a list given where an agent needs a table of policies.

    The file's own `tools` is a list, so an agent's is easily written as one too.
    """
    for name, agent in _tables(data, "agents"):
        for key in ("tools", "groups", "delegates", "handoffs"):
            if isinstance(given := agent.get(key), list | str):
                names = [given] if isinstance(given, str) else given
                if any(str(each).strip().lower().endswith(".py") for each in names):
                    raise MismatchError(("agents", name, key), "the list of tool files goes above the first table")
                first = next((each for each in names if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", str(each))), "NAME")
                problem = f'each needs a policy (auto, propose or deny), as in {key} = {{ {first} = "auto" }}'
                raise MismatchError(("agents", name, key), problem)


def _tables(data: Json, key: str) -> list[tuple[str, Json]]:
    found: Any = data.get(key)
    return (
        [(name, table) for name, table in found.items() if isinstance(table, dict)] if isinstance(found, dict) else []
    )


def _read_schema(path: Path, location: Location) -> Json:
    if path.suffix.lower() == ".py":
        raise MismatchError(location, f'name a class in the file, as in "{path.name}:Invoice"')
    try:
        return json.loads(_read_text(path))
    except FileNotFoundError:
        nearby = [file.name for file in path.parent.glob("*.json")]
        hint = (
            suggestion(path.name, nearby) if nearby else 'give a table, or the path of a JSON file, or "FILE.py:CLASS"'
        )
        raise MismatchError(location, f"there is no file {str(path)!r}; {hint}") from None
    except ValueError as error:
        raise MismatchError(location, f"{path} is not valid JSON: {error}") from None
