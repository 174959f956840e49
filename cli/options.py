"""Options and confirmations that several commands share."""

import math
import sys
from collections.abc import Callable
from typing import Any

import click

from ..base.errors import RemitError
from ..base.numbers import with_decimal_point
from .invocation import F, client_options, pass_invocation


class Amount(click.FloatRange):
    """A number above 0 and at most `most`, such as money or seconds."""

    def __init__(self, most: float) -> None:
        super().__init__(min=0, max=most, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            value = with_decimal_point(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)
        if math.isnan(amount := super().convert(value, param, ctx)):  # It passes every range.
            self.fail(f"{value!r} is not a number", param, ctx)
        return amount


private_option = click.option(
    "--private", metavar="NAME=VALUE", multiple=True, help="Context that tools see, and no model does."
)


def client_command(function: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command --json, --user and --config, and the `Invocation` as its first argument."""
    return client_options(pass_invocation(function))


def limit_option(default: int | None) -> Callable[[F], F]:
    text = f"Show at most N.  [default: {default or 'all'}]"
    return click.option("--limit", type=click.IntRange(min=1), metavar="N", default=default, help=text)


owner_option = click.option("--owner", metavar="USER", help="Whose mission, if not yours.")


fingerprint_option = click.option(
    "--fingerprint", metavar="HEX", help="The worker's, from its log. Needed for your first grant to it."
)


yes_option = click.option("--yes", is_flag=True, help="Do not ask first.")


def confirm_or_decline(question: str, declined: str) -> None:
    """Ask a yes-or-no question at the terminal. On a no, raise an error with the message `declined`."""
    if not sys.stdin.isatty():
        raise click.UsageError("there is no terminal to ask at: give --yes")
    if not click.confirm(question, err=True):
        raise RemitError("declined", declined)
