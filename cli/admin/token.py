"""`remit token`: bearer tokens and sign-in links."""

from datetime import UTC, datetime

import click

from ...base.errors import RemitError
from ...base.json import Json
from ...broker.deployment import Deployment
from ...broker.stores.tokens import Token, id_in
from .. import clocks
from ..invocation import Invocation, config_option, json_option, pass_invocation
from ..runtime.session import with_deployment
from ..terminal import output
from ..terminal.sanitize import as_json

_USUAL_DAYS, _MOST_DAYS = 30, 366
_LINK_SECONDS = 3600


@click.command()
@click.argument("name", metavar="[USER]", required=False)
@click.option("--days", type=float, metavar="N", help=f"Until it expires.  [default: {_USUAL_DAYS}]")
@click.option("--link", metavar="URL", help="Print a one-time link to the console at this address instead.")
@click.option("--list", "lists", is_flag=True, help="List the valid tokens, of USER or of all.")
@click.option("--revoke", metavar="ID", help="Revoke the token with this id.")
@click.option("--revoke-all", is_flag=True, help="Revoke all tokens of USER.")
@json_option
@config_option
@pass_invocation
def token(
    invocation: Invocation,
    name: str | None,
    days: float | None,
    link: str | None,
    lists: bool,
    revoke: str | None,
    revoke_all: bool,
) -> None:
    """Print a bearer token for HTTP, or list or revoke tokens."""
    if sum((days is not None, link is not None, lists, revoke is not None, revoke_all)) > 1:
        raise click.UsageError("give only one of --days, --link, --list, --revoke and --revoke-all")
    if days is not None and not 0 < days <= _MOST_DAYS:
        raise click.UsageError(f"--days is {days:g}; it must be above 0 and at most {_MOST_DAYS}")
    user = None if name is None else Invocation(user=name).acting_user
    if lists:
        _list_tokens(invocation, user)
    elif revoke is not None:
        _revoke_tokens(invocation, user, revoke)
    elif user is None:
        raise click.UsageError("name a USER")
    elif link is not None:
        _print_link(invocation, user, link)
    elif revoke_all:
        _revoke_tokens(invocation, user, None)
    else:
        _issue_token(invocation, user, (days or _USUAL_DAYS) * 86_400)


def _issue_token(invocation: Invocation, user: str, seconds: float) -> None:
    text, token = with_deployment(invocation, lambda deployment: deployment.tokens.issue(user, seconds))
    shown = _described(token)
    if invocation.json:
        print(as_json({"token": text} | shown))
        return
    print(text, flush=True)
    note = f"Token {token.id} of {user} expires {clocks.phrase(shown['expires'])}. It cannot be shown again."
    output.say(output.line(note, "dim"), stderr=True)


async def sign_in_link(deployment: Deployment, user: str, url: str) -> str:
    code, _ = await deployment.tokens.issue(user, _LINK_SECONDS, is_code=True)
    return f"{url.strip().rstrip('/')}/#code={code}"


def _print_link(invocation: Invocation, user: str, url: str) -> None:
    link = with_deployment(invocation, lambda deployment: sign_in_link(deployment, user, url))
    print(as_json({"link": link}) if invocation.json else link)


def _list_tokens(invocation: Invocation, user: str | None) -> None:
    valid = with_deployment(invocation, lambda deployment: deployment.tokens.valid())
    tokens = [_described(token) for token in valid if user in (None, token.user)]
    if invocation.json:
        print(as_json({"tokens": tokens}))
    elif not tokens:
        output.say(("No tokens.", "dim"), stderr=True)
    else:
        rows = ([t["id"], t["user"], clocks.cell(t["created"]), clocks.cell(t["expires"])] for t in tokens)
        output.table(["ID", "USER", clocks.heading("CREATED"), clocks.heading("EXPIRES")], rows)


def _revoke_tokens(invocation: Invocation, user: str | None, id: str | None) -> None:
    """Revoke the tokens with this user and id, where None matches any.

    In place of its id, a token's whole text will do.
    """
    if id is not None:
        id = id_in(id := id.strip().lower()) or id

    def is_meant(token: Token) -> bool:
        return user in (None, token.user) and id in (None, token.id)

    revoked = with_deployment(invocation, lambda deployment: deployment.tokens.revoke(is_meant))
    if not revoked:
        raise RemitError("not_found", "there is no such token; `remit token --list` shows the valid ones")
    if invocation.json:
        print(as_json({"revoked": [_described(token) for token in revoked]}))
        return
    for token in revoked:
        output.say(("✓ ", "green"), output.line(f"Revoked token {token.id} of {token.user}."))


def _described(token: Token) -> Json:
    times = {"created": token.created, "expires": token.expires}
    stamps = {key: f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}" for key, at in times.items()}
    return {"id": token.id, "user": token.user} | stamps
