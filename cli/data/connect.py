"""`remit connect`: the user's own accounts with MCP servers that want OAuth."""

import click

from ...api.connections import ConnectionReply
from ...base.errors import RemitError, suggestion
from ..invocation import Invocation
from ..options import client_command
from ..runtime import session, stopping
from ..terminal import output


@click.command()
@click.argument("server", required=False)
@click.option("--remove", is_flag=True, help="Disconnect: revoke and erase your tokens.")
@client_command
def connect(invocation: Invocation, server: str | None, remove: bool) -> None:
    """Sign in to an MCP server in your browser. Without SERVER, list the servers and your connections."""
    if server is None:
        if remove:
            raise click.UsageError("--remove needs a SERVER")
        if listed := session.ask(invocation, lambda client: client.connection_list()):
            _show(listed["connections"])
        return
    if remove:
        found = session.ask(invocation, lambda client: client.connection_remove(server=server))
    else:
        listed = session.with_client(invocation, lambda client: client.connection_list())
        known = {each["server"]: each for each in listed["connections"]}
        if server not in known:
            raise RemitError("not_found", f"no such MCP server has `oauth`; {suggestion(server[:100], known)}")
        tokens = stopping.run(_sign_in(invocation.acting_user, known[server]))
        found = session.ask(invocation, lambda client: client.connection_set(server=server, tokens=tokens))
    if found:
        _show([found])


async def _sign_in(user: str, server: ConnectionReply) -> str:
    """Have the user sign in, with a redirect to a loopback port. The tokens never reach this machine's disk."""
    from mcp.client.oauth import InMemoryOAuthStore, OAuthError, PreRegistrationRequiredError, authorize_in_browser

    from ...tools.oauth.accounts import account_in

    scopes = None if server["scopes"] is None else tuple(server["scopes"])
    try:
        await authorize_in_browser(account := account_in(InMemoryOAuthStore(), user, server["url"], scopes))
    except PreRegistrationRequiredError:
        raise RemitError("config", f"{server['server']} does not let clients register, which Remit needs") from None
    except OAuthError as error:
        raise RemitError("forbidden", f"the sign-in to {server['server']} failed: {error}") from None
    tokens = await account.get_tokens()
    assert tokens
    return tokens.model_dump_json()


def _show(connections: list[ConnectionReply]) -> None:
    rows = [(each["server"], each["state"].replace("_", " "), each["url"]) for each in connections]
    output.table(("SERVER", "STATE", "URL"), rows)
