"""OAuth: users' accounts with the MCP SDK's own server and authorization server, and an API's client credentials."""

import asyncio
import json
import os
import secrets
import socket
import subprocess
import sys
import time
import webbrowser

import httpx2
import pytest
import uvicorn
from aiohttp import BasicAuth, web
from aiohttp.test_utils import TestServer
from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthToken
from support.model_server import call, say
from support.team import eventually

from remit import ToolContext
from remit.actors.admin.erasure import erase_user
from remit.base.errors import RemitError
from remit.base.validation import MismatchError
from remit.broker import subjects
from remit.cli.data.connect import _sign_in
from remit.config.loading import load_settings
from remit.events.ids import Actor
from remit.tools.base import ToolFailedError, ToolInvocation
from remit.tools.mcp.settings import McpOAuthSettings, McpServerSettings, read_servers
from remit.tools.oauth import source as oauth_source
from remit.tools.openapi.settings import ApiSettings, ClientCredentialsSettings
from remit.tools.openapi.source import ApiSource
from remit.tools.registry import ToolRegistry


class Accounts:
    """What the SDK's authorization server stores. A code and a refresh token each work once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh, self.issued = {}, {}, {}, {}, []
        self.at_the_browser = self.url = ""

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code, given = secrets.token_hex(), params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code,
            scopes=[],
            expires_at=time.time() + 60,
            client_id=client.client_id,
            subject=self.at_the_browser,
            **given,
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, grant, scopes=()):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        shared = {"client_id": client.client_id, "scopes": [], "subject": grant.subject, "resource": self.url}
        self.access[access] = AccessToken(token=access, **shared)
        self.refresh[refresh] = RefreshToken(token=refresh, **shared)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    exchange_refresh_token = exchange_authorization_code

    async def revoke_token(self, token):
        self.access = {key: each for key, each in self.access.items() if each.subject != token.subject}


@pytest.fixture
async def tracker():
    listener, accounts = socket.create_server(("127.0.0.1", 0)), Accounts()
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    accounts.url = f"{origin}/mcp"
    auth = AuthSettings(
        issuer_url=origin,
        resource_server_url=accounts.url,
        validate_token_resource=True,
        client_registration_options=ClientRegistrationOptions(enabled=True),
        revocation_options=RevocationOptions(enabled=True),
    )
    server = MCPServer("tracker", auth_server_provider=accounts, auth=auth)

    @server.tool()
    async def whoami() -> str:
        return f"{get_access_token().subject} with {get_access_token().token}"

    config = uvicorn.Config(server.streamable_http_app(), log_config=None, ws="none", timeout_graceful_shutdown=1)
    serving = asyncio.create_task((http := uvicorn.Server(config)).serve([listener]))
    await eventually(lambda: http.started)
    yield accounts
    http.should_exit = True
    await serving


async def test_each_user_calls_with_their_own_account(team, tracker, monkeypatch, capfd):
    monkeypatch.setattr(webbrowser, "open", lambda url: httpx2.get(url, follow_redirects=True, trust_env=False))
    monkeypatch.setattr(oauth_source, "_UNCONNECTED_SECONDS", 0.05)
    table = f'[mcp_servers.tracker]\nurl = "{tracker.url}"\nuntrusted = false\noauth = {{ tools_from = "ana" }}'
    team.configure({"clerk": 'groups = { tracker = "auto" }'}, extra=table, lease=10)
    team.scripts["clerk"] = [call(("whoami", {}), ("whoami", {})), say("Done.")]
    deployment, missions = (await team.here()).deployment, []

    async def connect(user):
        tracker.at_the_browser = f"{user}@tracker"
        tokens = await _sign_in(user, (await team.request("connection_list", user))["connections"][0])
        for _ in range(2):
            assert (await team.request("connection_set", user, server="tracker", tokens=tokens))["state"] == "connected"

    async def result(user):
        await team.request("submit", user, agent="clerk", objective="Go.", id=(id := f"m{len(missions)}"))
        await team.completed(id, user)
        missions.append(await team.events(id=id, user=user))
        (only,) = set(team.results("clerk"))
        return only

    async def is_listed():
        return "whoami" in json.dumps(await team.request("agents"))

    await team.submit("clerk", id="early")
    error = (await team.ended("early"))["error"]
    assert error["code"] == "tools_unavailable" and "ana must run `remit connect tracker`" in error["message"]

    # The broker fails once while the account is read.
    failures, usual = [TimeoutError()], oauth_source.account_of

    def unsteady(*arguments):
        if failures:
            raise failures.pop()
        return usual(*arguments)

    monkeypatch.setattr(oauth_source, "_RETRY_SECONDS", 0.05)
    monkeypatch.setattr(oauth_source, "account_of", unsteady)
    await connect("ana")
    await eventually(is_listed)
    assert "bo must run `remit connect tracker`" in await result("bo")
    tracker.at_the_browser = "bo@tracker"
    browser = f"{sys.executable} -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])' %s"
    env = team.environment() | {"BROWSER": browser}
    code, shown, errors = await team.remit("connect", "tracker", "--user", "bo", env=env)
    assert code == 0 and shown.split()[3:5] == ["tracker", "connected"], errors
    assert (await result("ana"), await result("bo")) == ("ana@tracker with [secret]", "bo@tracker with [secret]")

    tracker.access.clear()
    assert await result("bo") == "bo@tracker with [secret]"
    assert len(tracker.issued) == 6, "two calls share one refresh"

    entry = await deployment.directory.get(subjects.oauth_tokens("bo", "tracker"), dict)
    assert entry["sealed"]["key"] == (await deployment.keys.for_user("bo")).id
    kept = str(
        [entry, shown, errors, missions, team.model.requests, await team.document("takeout", "bo"), capfd.readouterr()]
    )
    assert not [token for token in tracker.issued if token in kept]

    refused = await team.request("connection_set", "bo", server="tracker", tokens='{"access_token": "hush"}')
    assert refused["error"]["code"] == "bad_request" and "hush" not in str(refused)
    assert "tracker" in (await team.request("connection_remove", "bo", server="traker"))["error"]["message"]
    for _ in range(2):
        assert (await team.request("connection_remove", "bo", server="tracker"))["state"] == "not_connected"
    assert not tracker.access, "the server has revoked them"
    assert "bo must run" in await result("bo")

    tracker.refresh.clear()
    assert "ana must run" in await result("ana")
    assert (await team.request("connection_list", "ana"))["connections"][0]["state"] == "expired"
    await erase_user(deployment, "ana", Actor("human", "ana"), wait=False)
    assert not await deployment.streams.subjects(subjects.DIRECTORY, subjects.oauth_tokens("ana", "*"))


def test_connect_is_the_first_command_of_a_new_project(tmp_path):
    table = '[mcp_servers.tracker]\nurl = "http://127.0.0.1:1/mcp"\noauth = {}\n'
    (tmp_path / "remit.toml").write_text(table)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("NATS_", "REMIT_"))}
    env |= {"REMIT_HOME": str(tmp_path / "home")}
    done = subprocess.run(
        [sys.executable, "-m", "remit.cli", "connect"],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        text=True,
        check=False,
    )
    assert "not connected" in done.stdout, done.stderr

    (tmp_path / "remit.toml").write_text(table + "[users.ana]")
    with pytest.raises(RemitError, match=r"tools_from.*no user or role .me."):
        load_settings(tmp_path / "remit.toml")


@pytest.mark.parametrize(
    "given",
    [
        {"command": "tracker"},
        {"url": "http://example.com/mcp"},
        {"url": "https://example.com/${KEY}"},
        {"url": "https://example.com/mcp", "headers": {"authorization": "Bearer x"}},
    ],
)
def test_settings_that_do_not_go_with_oauth(given, tmp_path):
    with pytest.raises(MismatchError):
        read_servers({"tracker": McpServerSettings(oauth=McpOAuthSettings(), **given)}, (), tmp_path)


@pytest.mark.parametrize("send_in", ["header", "body"])
async def test_client_credentials_are_cached_and_renewed(send_in, tmp_path, monkeypatch):
    valid, state = [], {"secret": "the-client-secret", "expires_in": "3600"}

    async def token(request):
        form = await request.post()
        given = (form.get("client_id"), form.get("client_secret"))
        if send_in == "header":
            given = BasicAuth.decode(request.headers["Authorization"])[:2]
        if (*given, form["grant_type"], form["scope"]) != ("remit", state["secret"], "client_credentials", "a b"):
            return web.json_response({"error": "invalid_client"}, status=401)
        valid.append(secrets.token_hex())
        return web.json_response({"access_token": valid[-1], "token_type": "Bearer", "expires_in": state["expires_in"]})

    async def pay(request):
        sent = request.headers["Authorization"]
        return web.Response(text=sent, status=200 if sent.removeprefix("Bearer ") in valid else 401)

    app = web.Application()
    app.add_routes([web.post("/token", token), web.post("/pay", pay)])
    (tmp_path / "api.yaml").write_text("openapi: 3.0.3\npaths: {/pay: {post: {operationId: pay}}}")
    monkeypatch.setenv("API_SECRET", state["secret"])
    async with TestServer(app) as server:
        url = str(server.make_url(""))
        oauth = ClientCredentialsSettings(f"{url}/token", "remit", "${API_SECRET}", ("a", "b"), send_in=send_in)
        async with ToolRegistry({}, [ApiSource("api", ApiSettings("api.yaml", url, oauth=oauth), tmp_path)]) as found:

            async def paid():
                return (await found.tools["pay"].run({}, ToolInvocation(ToolContext(), None))).text

            assert await asyncio.gather(paid(), paid()) == ["Bearer [secret]"] * 2 and len(valid) == 1
            valid.clear()
            state["expires_in"] = 1e-6
            assert await paid() == "Bearer [secret]" and len(valid) == 1
            assert await paid() == "Bearer [secret]" and len(valid) == 2
            state["secret"] = "another"
            with pytest.raises(ToolFailedError, match=r"nothing was sent.*HTTP 401 invalid_client"):
                await paid()
