"""`remit token` and `remit users nats`."""

import shlex
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from ..base.errors import RemitError
from ..base.json import Json
from ..broker.connection.address import ServerAddress
from ..broker.deployment import Deployment
from ..broker.home import Home
from ..broker.server import logins, shared_server
from ..broker.server.binary import find_binary
from ..broker.stores.tokens import Token, id_in
from . import clocks, output
from .invocation import Invocation
from .roster import configured_roster
from .sanitize import as_json
from .session import with_deployment

_LINK_SECONDS = 3600


def write_nats(invocation: Invocation, out: Path, url: str | None) -> None:
    users, folder = list(configured_roster(invocation).users or ()), Home(out.expanduser().absolute())
    url, version = None if url is None else str(ServerAddress.from_url(url)), None
    with suppress(RemitError):  # The server may be on another machine.
        version = find_binary().version
    try:
        shared_server.write_server_files(folder, users, url, version)
    except RemitError as error:
        raise RemitError(error.code, error.message.replace("REMIT_HOME", "--out")) from None
    server, service = (str(folder.path / name) for name in (shared_server.CONFIG, shared_server.SERVICE_CONTEXT))
    if invocation.json:
        contexts = {user: str(folder.path / logins.context_of(user)) for user in users}
        print(as_json({"server": server, "service": service, "users": contexts}))
        return
    output.say(("✓ ", "green"), output.line(f"Wrote logins for {', '.join(users)}."))
    for who, how in {
        "the server": f"nats-server -c {shlex.quote(server)}   # if it runs, send it SIGHUP",
        "workers, serve": f"export NATS_CONTEXT={shlex.quote(service)}",
        "each user": f"export NATS_CONTEXT={shlex.quote(str(folder.path / logins.context_of('NAME')))}",
    }.items():
        output.say((f"  {who:<16}", "dim"), output.line(how))


def issue_token(invocation: Invocation, user: str, seconds: float) -> None:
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


def print_link(invocation: Invocation, user: str, url: str) -> None:
    link = with_deployment(invocation, lambda deployment: sign_in_link(deployment, user, url))
    print(as_json({"link": link}) if invocation.json else link)


def list_tokens(invocation: Invocation, user: str | None) -> None:
    valid = with_deployment(invocation, lambda deployment: deployment.tokens.valid())
    tokens = [_described(token) for token in valid if user in (None, token.user)]
    if invocation.json:
        print(as_json({"tokens": tokens}))
    elif not tokens:
        output.say(("No tokens.", "dim"), stderr=True)
    else:
        rows = ([t["id"], t["user"], clocks.cell(t["created"]), clocks.cell(t["expires"])] for t in tokens)
        output.table(["ID", "USER", clocks.heading("CREATED"), clocks.heading("EXPIRES")], rows)


def revoke_tokens(invocation: Invocation, user: str | None, id: str | None) -> None:
    """None stands for any. In place of its id, a token's whole text will do."""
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
