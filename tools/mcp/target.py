"""Where a server is, with the environment's values filled in."""

import io
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from dotenv import dotenv_values
from mcp.client.stdio import get_default_environment

from ...base.errors import RemitError
from ...base.files import read_bytes
from ...base.text import quoted
from ..secrets import Secrets
from .settings import McpServerSettings

_SECRET_NAME = re.compile(r"key|token|secret|passw|auth|credential|cookie", re.IGNORECASE)
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_NETWORK = (
    *_PROXIES,
    *map(str.lower, _PROXIES),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("NODE_USE_ENV_PROXY", "NODE_USE_SYSTEM_CA", "UV_NATIVE_TLS"),
)
"""What a program, or the launcher that downloads it, needs to reach the network from where the worker is."""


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
    if file := settings.env_file.strip():
        values = _read_env_file(owner, folder / os.path.expanduser(expand(file)), secrets) | values
    env = get_default_environment() | _network_variables(values, secrets) | values
    command = os.path.expanduser(expand(settings.command))
    if not (found := shutil.which(cwd / command if os.sep in command else command, path=env.get("PATH"))):
        hint = "its arguments go in 'args'" if " " in command else "install it, or set disabled = true"
        raise RemitError("config", f"the command {quoted(settings.command)} of {owner} was not found; {hint}")
    return McpProgram([found, *map(expand, settings.args)], env, cwd)


def _network_variables(own: dict[str, str], secrets: Secrets) -> dict[str, str]:
    """The worker's proxies and certificates, other than those that the server's settings give in either case."""
    taken = {name.upper() for name in own}
    found = {name: os.environ[name] for name in _NETWORK if name in os.environ and name.upper() not in taken}
    for value in found.values():
        if login := re.fullmatch(r"(?:\w+://)?([^:]*:(.*))@[^@]*", value):
            for secret in (*login.groups(), *map(unquote, login.groups())):
                secrets.hide(secret)
    return found


def _read_env_file(owner: str, path: Path, secrets: Secrets) -> dict[str, str]:
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except (OSError, UnicodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise RemitError("config", f"the env file of {owner}, {path}, cannot be read: {why}") from None
    given = dotenv_values(stream=io.StringIO(text, newline=None), interpolate=False)
    values = {name: value for name, value in given.items() if value is not None}
    for name, value in values.items():
        secrets.note(name, value)
    return values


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
