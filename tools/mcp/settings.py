"""The `[mcp_servers]` tables, and the `mcpServers` files of other programs."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from ...base.errors import RemitError
from ...base.files import read_bytes
from ...base.json import Json, parse_json
from ...base.validation import Location, MismatchError, build, conform, dotted
from ...events.values import Effect
from ..base import DEFAULT_TIMEOUT_SECONDS

_LONGEST_NAME = 64 - len("_list_resources")
_SHARED_KEYS = ("command", "args", "env", "cwd", "url", "headers")
_OAUTH_URL = r"(https://[\w.-]+|https?://(localhost|127\.0\.0\.1|\[::1]))(:\d{1,5})?(/[^\s{#]*)?"
_TOOL_LISTS = ("disabledTools", "excludeTools", "includeTools")
_TEXT_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_TEXT_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*[]}])', re.DOTALL)


class McpOAuthSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """A server's `oauth` table: each user connects their own account."""

    tools_from: Annotated[str, Meta(pattern=r"\A[^\s.*>]{1,128}\Z")] = "me"
    """The user whose account lists the server's tools and fetches its prompts, for everyone."""
    scopes: tuple[Annotated[str, Meta(pattern=r"\A[!#-\[\]-~]+\Z")], ...] | None = None


class McpServerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """One `[mcp_servers.NAME]` table: how to start or reach the server, and how to treat its tools."""

    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    prefix: str = ""
    trust_hints: bool = False
    effects: dict[str, Effect] = {}
    timeout_seconds: Annotated[float, Meta(gt=0, le=7 * 24 * 3600)] = DEFAULT_TIMEOUT_SECONDS
    untrusted: bool | None = None
    """Whether its results are untrusted.

    If None, they are for all tools of a server with a url, and for those that do not say that their world is closed.
    """
    disabled: bool = False
    include_tools: tuple[str, ...] | None = None
    exclude_tools: tuple[str, ...] = ()
    env_file: str = ""
    """A file of `NAME=value` lines for the program. `env` wins over it."""
    oauth: McpOAuthSettings | None = None

    def offers(self, tool: str) -> bool:
        """Whether the settings include this tool, by the server's own name for it."""
        is_included = self.include_tools is None or tool in map(str.strip, self.include_tools)
        return is_included and tool not in map(str.strip, self.exclude_tools)


class PromptSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """An agent's `prompt` table: which prompt of which MCP server comes before its instructions."""

    server: str
    name: str
    arguments: dict[str, str] = {}


def read_servers(
    tables: dict[str, McpServerSettings], files: Sequence[str], folder: Path
) -> dict[str, McpServerSettings]:
    """The servers of the tables and the files together, checked. Raises MismatchError."""
    servers, seen = dict(tables), dict[str, str]()
    for index, file in enumerate(files):
        try:
            path = folder / Path(file.strip()).expanduser()
            workspace = _workspace(path, folder)
            for name, entry in _entries(path):
                table = tables.get(name, McpServerSettings())
                if table.disabled or entry.get("disabled") is True or entry.get("enabled") is False:
                    servers.pop(name, None)
                elif name in seen:
                    raise MismatchError((name,), f"{seen[name]} also has a server of this name; rename one")
                else:
                    servers[name], seen[name] = _together(_server_of(name, entry, workspace), table), file
        except (MismatchError, RemitError) as error:
            raise MismatchError(("mcp_files", index), f"{file.strip()}: {error}") from None
    return {name: _checked(name, server) for name, server in servers.items() if not server.disabled}


def _entries(path: Path) -> Iterator[tuple[str, Json]]:
    try:
        data = read_bytes(path)
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise MismatchError((), f"it cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise MismatchError((), "it is not UTF-8 text; save it as UTF-8") from None
    for extra in (_TEXT_OR_COMMENT, _TEXT_OR_LAST_COMMA):  # Editors allow both in these files.
        text = extra.sub(lambda found: found[1] or "", text)
    match parse_json(text, "it"):
        case {"mcpServers": dict(entries)} | {"servers": dict(entries)} | {"mcp": {"servers": dict(entries)}}:
            for name, entry in entries.items():
                if not isinstance(entry, dict):
                    raise MismatchError((name,), "expected an object with 'command' or 'url'")
                yield re.sub(r"[^A-Za-z0-9_-]+", "_", name.strip()), entry
        case _:
            raise MismatchError((), "it has no object 'mcpServers' or 'servers'")


def _workspace(file: Path, folder: Path) -> Path:
    """The folder that an editor would have open: the one that holds its settings, or else Remit's own."""
    place = Path(os.path.abspath(file)).parent
    is_of_project = place.name.startswith(".") and place.parent != Path.home()
    return place.parent if is_of_project else folder.absolute()


def _server_of(name: str, entry: Json, workspace: Path) -> McpServerSettings:
    """Read one entry of another program's file. Unknown keys are ignored, and none may loosen Remit's rules."""
    kind = re.sub(r"[^a-z]", "", str(entry.get("type") or "stdio").lower())
    if kind not in ("stdio", "http", "streamablehttp"):
        way_out = f"leave it out with {dotted(('mcp_servers', name, 'disabled'))} = true"
        raise MismatchError((name, "type"), f"only stdio and streamable HTTP are supported; {way_out}")
    entry = {"url": entry.get("serverUrl") or entry.get("httpUrl")} | entry
    given = {key: _as_text(entry[key], workspace) for key in _SHARED_KEYS if entry.get(key) is not None}
    if entry.get("envFile") and not entry.get("url"):
        file = _as_text(conform(entry["envFile"], str, (name, "envFile")), workspace).strip()
        given["env_file"] = file if file.startswith(("$", "~")) else str(workspace / file)
    lists = {key: conform(entry[key], list[str], (name, key)) for key in _TOOL_LISTS if entry.get(key) is not None}
    given["exclude_tools"] = [*lists.get("disabledTools", ()), *lists.get("excludeTools", ())]
    given["include_tools"] = lists.get("includeTools")
    return build(conform(given, McpServerSettings, (name,)), McpServerSettings)


def _as_text(value: Any, workspace: Path) -> Any:
    if isinstance(value, str):
        known = {"workspaceFolder": workspace, "workspaceRoot": workspace, "workspaceFolderBasename": workspace.name}
        known |= {"userHome": Path.home(), "pathSeparator": os.sep, "/": os.sep}
        return re.sub(r"\$\{([A-Za-z/]+)\}", lambda found: str(known.get(found[1], found[0])), value)
    if isinstance(value, dict):
        return {key: _as_text(item, workspace) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_as_text(item, workspace) for item in value]
    return str(value).lower() if isinstance(value, int | float) else value


def _together(entry: McpServerSettings, table: McpServerSettings) -> McpServerSettings:
    defaults = asdict(McpServerSettings())
    given = {key: value for key, value in asdict(table).items() if value != defaults[key]}
    given["exclude_tools"] = (*entry.exclude_tools, *table.exclude_tools)
    return replace(entry, **given | {"env": entry.env | table.env, "headers": entry.headers | table.headers})


def _checked(name: str, server: McpServerSettings) -> McpServerSettings:
    place: Location = ("mcp_servers", name)
    server = replace(server, **{key: getattr(server, key).strip() for key in ("command", "url", "cwd", "prefix")})
    if len(name) > _LONGEST_NAME:
        raise MismatchError(place, f"a server's name has at most {_LONGEST_NAME} characters")
    if bool(server.command) == bool(server.url):
        raise MismatchError(place, "give either 'command' or 'url', here or in one of mcp_files")
    for key in ("args", "env", "env_file", "cwd") if server.url else ("headers", "oauth"):
        if getattr(server, key):
            raise MismatchError((*place, key), f"this goes with '{'command' if server.url else 'url'}'")
    if server.oauth and not re.fullmatch(_OAUTH_URL, server.url):
        raise MismatchError((*place, "url"), "with 'oauth', it is https or loopback, with no password or ${VARIABLE}")
    if server.oauth and "authorization" in (header.strip().lower() for header in server.headers):
        raise MismatchError((*place, "headers"), "give either 'oauth' or an Authorization header")
    if not re.fullmatch(r"[A-Za-z0-9_-]{0,32}", server.prefix):
        raise MismatchError((*place, "prefix"), "a prefix is up to 32 of A-Z, a-z, 0-9, _ and -")
    return server
