"""Which NATS server to use and how to sign in, from the variables and contexts that the NATS CLI reads."""

import base64
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec

from ...base.errors import RemitError, suggestion
from ...base.files import read_text
from .. import embedded_files, subjects
from ..home import Home

LINK_FILE = "device.json"
"""A home that has this file is a device."""
_FILES = ("creds", "nkey", "cert", "key", "ca")
_LOGIN = ("user", "password", "token", "creds", "nkey")
_VARIABLES = ("url", "user", "password", "token", *_FILES)
_JWT_CLAIMS = re.compile(r"^eyJ[\w-]+\.([\w-]+)\.[\w-]+", re.MULTILINE)


@dataclass(frozen=True)
class ServerAddress:
    """The URLs of a NATS server or cluster, and the credentials and TLS files to sign in with."""

    urls: tuple[str, ...]
    """Never with credentials, so they are safe to print."""
    user: str = field(default="", repr=False)
    password: str = field(default="", repr=False)
    token: str = field(default="", repr=False)
    creds: str = ""
    nkey: str = ""
    cert: str = ""
    key: str = ""
    ca: str = ""
    inbox_prefix: str = ""
    tls_first: bool = False

    @classmethod
    def from_url(cls, url: str) -> "ServerAddress":
        """One URL or a comma list, as NATS_URL takes them."""
        return _address(_Context(url=url), "the NATS URL")

    @property
    def remit_user(self) -> str | None:
        """The user that this login is bound to, if it is from a context that Remit wrote, or its JWT says so."""
        if self.creds:
            return _user_in_creds(self.creds)
        return self.user if self.user and self.inbox_prefix == subjects.inbox(self.user) else None

    def __str__(self) -> str:
        return ",".join(self.urls)


class _Context(msgspec.Struct):
    """The keys of a context file that Remit uses."""

    url: str = ""
    user: str = ""
    password: str = ""
    token: str = ""
    creds: str = ""
    nkey: str = ""
    cert: str = ""
    key: str = ""
    ca: str = ""
    inbox_prefix: str = ""
    tls_first: bool = False


def find_server(home: Home) -> ServerAddress | None:
    """Finds the server: NATS_URL or NATS_CONTEXT, else this home's running broker, else the CLI's selected context.

    A home that has had an embedded broker keeps its missions there, so it never falls back to the selected context. A
    device uses no broker but its own, since any other would get its user's words in the clear.
    """
    if (home.path / LINK_FILE).exists():
        return embedded_address(home) if embedded_files.is_running(home) else None
    name = _variable("context")
    # A shell set up for the NATS CLI names this home's own context, also while its broker is down.
    is_own = os.path.realpath(os.path.expanduser(name)) == os.path.realpath(home.path / embedded_files.CONTEXT)
    if name and (_variable("url") or not is_own):
        return _address(_with_variables(_named_context(name)), "NATS_URL" if _variable("url") else f"context {name!r}")
    if _variable("url"):
        context = _Context()
        with suppress(RemitError):  # As in the CLI, a broken selection does not stand in the way of a URL.
            context = _selected_context()
        return _address(_with_variables(context), "NATS_URL")
    if embedded_files.is_running(home):
        return embedded_address(home)
    if embedded_files.has_ever_run(home):
        return None
    context = _selected_context()
    return _address(_with_variables(context), "the selected NATS context") if context.url else None


def named_server(name: str) -> ServerAddress:
    """The address for a URL, or for the name or file of a NATS context.

    The variables for TLS count as everywhere. Those for a login count only where it has none of its own.
    """
    name = name.strip()
    context, source = (
        (_Context(url=name), "the NATS URL") if "://" in name else (_named_context(name), f"context {name!r}")
    )
    has_login = "@" in context.url or any(getattr(context, key) for key in _LOGIN)
    return _address(_with_variables(context, ("url", *_LOGIN) if has_login else ("url",)), source)


def embedded_address(home: Home) -> ServerAddress:
    path = home.path / embedded_files.CONTEXT
    return _address(_read_context(path), str(path))


def _variable(key: str) -> str:
    value = os.environ.get(f"NATS_{key.upper()}", "")
    return value if key == "password" else value.strip()


def _user_in_creds(path: str) -> str | None:
    """The one user whose API the JWT in this file may call. The server checks the JWT, so this only saves typing."""
    with suppress(OSError, ValueError, TypeError, LookupError, msgspec.DecodeError):
        claims = base64.urlsafe_b64decode(_JWT_CLAIMS.findall(read_text(Path(path)))[0] + "==")
        allowed = msgspec.json.decode(claims)["nats"]["pub"]["allow"]
        (user,) = {found[1] for each in allowed if (found := re.fullmatch(r"remit\.api\.([^.*>]+)\.[*>]", each))}
        return user
    return None


def _with_variables(context: _Context, but: tuple[str, ...] = ()) -> _Context:
    given = {key: value for key in _VARIABLES if key not in but and (value := _variable(key))}
    if "user" in given and "password" not in given:
        # The CLI takes a user without a password for a token.
        given |= {"token": given["user"], "user": "", "password": ""}
    return msgspec.structs.replace(context, **given)


def _cli_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")) / "nats"


def _selected_context() -> _Context:
    try:
        name = (_cli_folder() / "context.txt").read_text("utf-8-sig", "replace").strip()
    except OSError:
        return _Context()
    return _named_context(name) if name else _Context()


def _named_context(name: str) -> _Context:
    if name.endswith(".json"):
        return _read_context(Path(os.path.expanduser(name)))
    known = {path.stem: path for path in (_cli_folder() / "context").glob("*.json")}
    if name not in known:
        raise RemitError("bad_config", f"there is no NATS context {name!r}; {suggestion(name, known)}")
    return _read_context(known[name])


def _read_context(path: Path) -> _Context:
    try:
        return msgspec.json.decode(read_text(path), type=_Context)
    except OSError as error:
        raise RemitError("bad_config", f"cannot read the NATS context {path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RemitError("bad_config", f"cannot read the NATS context {path}: {error}") from None


def _address(context: _Context, source: str) -> ServerAddress:
    settings = msgspec.structs.asdict(context)
    urls: list[str] = []
    for entry in filter(None, map(str.strip, settings.pop("url").split(","))):
        scheme, _, rest = entry.partition("://") if "://" in entry else ("nats", "", entry)
        credentials, _, host = rest.rpartition("@")
        urls.append(_checked_url(f"{scheme.lower()}://{host.rstrip('/')}", source))
        if credentials:
            user, colon, password = map(unquote, credentials.partition(":"))
            settings |= {"user": user if colon else "", "password": password, "token": "" if colon else user}
    if not urls:
        raise RemitError("bad_config", f"{source} names no server")
    settings |= {key: os.path.expanduser(os.path.expandvars(settings[key])) for key in _FILES}
    return ServerAddress(tuple(urls), **settings)


def _checked_url(url: str, source: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("nats", "tls", "ws", "wss") and parts.hostname and parts.port != 0 and url.isprintable():
            return url
    # The text is not repeated: where a URL is broken, any part of it may be a password.
    raise RemitError("bad_config", f"{source} is not a URL like nats://HOST:PORT (or tls://, ws://, wss://)")
