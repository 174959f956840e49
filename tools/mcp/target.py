"""Where a server is, with the environment's values filled in."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from mcp.client.stdio import get_default_environment

from ...base.errors import RemitError
from ...base.text import quoted
from ..secrets import Secrets
from .settings import McpServerSettings

_SECRET_NAME = re.compile(r"key|token|secret|passw|auth|credential|cookie", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class McpProgram:
    """A server that Remit starts and talks to over stdio. Its `env` may hold secrets, so it has no repr."""

    command: list[str]
    env: dict[str, str]
    cwd: Path


@dataclass(frozen=True, repr=False)
class McpEndpoint:
    """A server that is reached over HTTP. Its address and headers may hold secrets, so it has no repr."""

    url: str
    headers: dict[str, str]


def target_of(owner: str, settings: McpServerSettings, folder: Path, secrets: Secrets) -> McpProgram | McpEndpoint:
    """Resolve a server's settings into a program or an endpoint, and note its secrets. Raises RemitError."""

    def expand(text: str) -> str:
        if "${input:" in text:
            raise RemitError("config", f"{owner} has an editor's ${{input:...}}; name a variable, as in ${{TOKEN}}")
        return secrets.expand(text)

    values = {name.strip(): expand(value) for name, value in (settings.env | settings.headers).items()}
    for name, value in values.items():
        if _SECRET_NAME.search(name) and value.strip():  # Other programs' files often hold the secret itself.
            secrets.hide(value.split()[-1])
    if settings.url:
        return _endpoint(owner, expand(settings.url), values, secrets)
    cwd = (folder / os.path.expanduser(expand(settings.cwd))).absolute()
    if not cwd.is_dir():
        raise RemitError("config", f"the cwd of {owner}, {quoted(settings.cwd)}, is not a folder")
    env, command = get_default_environment() | values, os.path.expanduser(expand(settings.command))
    if not (found := shutil.which(cwd / command if os.sep in command else command, path=env.get("PATH"))):
        hint = "its arguments go in 'args'" if " " in command else "install it, or set disabled = true"
        raise RemitError("config", f"the command {quoted(settings.command)} of {owner} was not found; {hint}")
    return McpProgram([found, *map(expand, settings.args)], env, cwd)


def _endpoint(owner: str, url: str, headers: dict[str, str], secrets: Secrets) -> McpEndpoint:
    try:
        parts = urlsplit(url)
        is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        parts, is_http = None, False
    if not (parts and is_http):
        raise RemitError("config", f"the url of {owner} is not an address like https://example.com/mcp")
    secrets.hide(unquote(parts.password or ""))
    for name, value in headers.items():
        if not (re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*", value.strip())):
            raise RemitError("config", f"the header {quoted(name)} of {owner} has a character that HTTP forbids")
    return McpEndpoint(url, {name: value.strip() for name, value in headers.items()})
