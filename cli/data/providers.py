"""`remit providers`: the user's own keys for outside search providers."""

import sys
from collections.abc import Awaitable, Callable
from typing import cast, get_args

import click

from ...api.providers import ProviderReply, ProvidersReply, ProviderUse
from ...client.over_nats import NatsClient
from ..invocation import Invocation
from ..options import client_command
from ..runtime import session
from ..terminal import output
from ..terminal.sanitize import as_json

_USES = click.Choice(get_args(ProviderUse), case_sensitive=False)


@click.group()
def providers() -> None:
    """Use outside search providers, on keys of your own."""


@providers.command()
@client_command
def ls(invocation: Invocation) -> None:
    """List the providers, and what you have switched on."""
    _show(invocation, lambda client: client.provider_list())


# Extra words are taken, since click's refusal would print a key that was given as one.
@providers.command("set", context_settings={"allow_extra_args": True})
@click.argument("provider")
@click.option("--use", "uses", type=_USES, multiple=True, help="What it is for. Repeat it for several.")
@click.option("--off", is_flag=True, help="Keep the key, and send nothing.")
@client_command
def set_(invocation: Invocation, provider: str, uses: tuple[ProviderUse, ...], off: bool) -> None:
    """Store a key from a hidden prompt or standard input, and switch it on. An empty key keeps the stored one."""
    if click.get_current_context().args:
        raise click.UsageError("the key is never an argument: type it at the prompt, or pipe it in")
    if uses and off:
        raise click.UsageError("give --use or --off, not both")
    key = None if off else _read_key()
    _show(
        invocation, lambda client: client.provider_set(provider=provider, key=key, uses=uses if uses or off else None)
    )


@providers.command()
@click.argument("provider")
@client_command
def rm(invocation: Invocation, provider: str) -> None:
    """Erase your key for a provider."""
    _show(invocation, lambda client: client.provider_remove(provider=provider))


def _read_key() -> str | None:
    if sys.stdin.isatty():
        typed = click.prompt("Key (empty keeps yours)", default="", show_default=False, hide_input=True, err=True)
    else:
        typed = sys.stdin.buffer.read(4096).decode("utf-8-sig", errors="replace")
    return typed.strip() or None


def _show(invocation: Invocation, send: Callable[[NatsClient], Awaitable[ProviderReply | ProvidersReply]]) -> None:
    found = session.with_client(invocation, send)
    if invocation.json:
        print(as_json(found))
        return
    listed = [found] if "providers" not in found else cast(ProvidersReply, found)["providers"]
    rows = [
        (
            each["provider"],
            {True: "yes", False: "no", None: "not known"}[each["allowed"]],
            "stored" if each["has_key"] else "none",
            ", ".join(each["uses"]) or "off",
            ", ".join(each["possible_uses"]),
        )
        for each in listed
    ]
    output.table(("PROVIDER", "ALLOWED", "KEY", "USED FOR", "--use TAKES"), rows)
