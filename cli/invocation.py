"""The options that commands share. They may stand before or after the command's name."""

import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from ..config.settings import Settings

F = TypeVar("F", bound=Callable[..., Any])

DEFAULT_CONFIG = Path("remit.toml")
INTERRUPTED = 130
"""The exit code that shells give a command ended by Ctrl-C."""
DIFFERENCE_FOUND = 3
"""The exit code of a check that ran, and found damage or a difference."""


@dataclass
class Invocation:
    """The values of --config, --user and --json for this run of `remit`, and what follows from them."""

    config: Path | None = None
    user: str | None = None
    json: bool = False

    @property
    def acting_user(self) -> str:
        from ..events.ids import is_user

        user = (
            (os.environ.get("REMIT_USER", "").strip() or _context_user() or "me")
            if self.user is None
            else self.user.strip()
        )
        if not is_user(user):
            raise click.UsageError(f"user {user[:140]!r} is not 1 to 128 characters without spaces, '.', '*' or '>'")
        return user

    @property
    def has_settings(self) -> bool:
        return self.config is not None or DEFAULT_CONFIG.exists()

    def settings(self, *, required: bool) -> "Settings":
        from ..config.loading import load_settings
        from ..config.settings import Settings

        return load_settings(self.config or DEFAULT_CONFIG) if required or self.has_settings else Settings()

    def command(self, *words: str) -> str:
        """Return a command line to suggest, with the options that make it reach the same missions."""
        options = [] if self.user is None else ["--user", self.user]
        options += [] if self.config is None else ["--config", str(self.config)]
        return shlex.join(["remit", *words, *options])


def _context_user() -> str | None:
    from ..broker.connection.address import find_server
    from ..broker.home import Home
    from ..broker.sync.device_config import read_device_config

    home = Home.from_environment()
    address = find_server(home)
    return (address and address.remit_user) or ((link := read_device_config(home)) and link.user)


def _remember(context: click.Context, option: click.Parameter, value: Any) -> None:
    if value is not None and value is not False:
        setattr(context.ensure_object(Invocation), option.name or "", value)


def _shared(*names: str, **settings: Any) -> Callable[[F], F]:
    return click.option(*names, expose_value=False, callback=_remember, **settings)


config_option = _shared(
    "--config", type=click.Path(path_type=Path), metavar="FILE", help="The configuration.  [default: remit.toml]"
)
_user_option = _shared("--user", metavar="NAME", help="Act as this user.  [default: $REMIT_USER, the context's, or me]")
json_option = _shared("--json", is_flag=True, help="Print JSON.")


def pass_invocation(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command its Invocation. Every command reads `.env`, so that all reach the same deployment."""

    @wraps(command)
    def run(invocation: Invocation, /, *args: Any, **kwargs: Any) -> Any:
        from ..config.env_file import load_env_file

        # A group runs before its command's --config is read.
        if click.get_current_context().invoked_subcommand is None:
            load_env_file(invocation.config or DEFAULT_CONFIG)
        return command(invocation, *args, **kwargs)

    return click.make_pass_decorator(Invocation, ensure=True)(run)


def client_options(command: F) -> F:
    return json_option(_user_option(config_option(command)))
