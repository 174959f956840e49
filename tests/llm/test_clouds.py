"""Each library's search for credentials is replaced, since it would ask a metadata service."""

import asyncio
import sys
import threading
import time
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LocalServer
from support.model_server import fail, say
from support.wire import responses_events, stream, streamed

from remit.llm.settings import ModelSettings

CLAUDE = streamed("anthropic", "ok")
AZURE = {"provider": "azure"}
BEDROCK = {"provider": "bedrock", "region": "eu-west-1"}
VERTEX = {"provider": "vertex", "region": "global", "project": "shop"}


@pytest.fixture(autouse=True)
def found(monkeypatch):
    """What the libraries find, by cloud."""
    credentials = {}
    monkeypatch.setattr("azure.identity.DefaultAzureCredential", lambda: credentials["azure"])
    monkeypatch.setattr("botocore.session.Session.get_credentials", lambda _: credentials.get("bedrock"))
    monkeypatch.setattr("google.auth.default", lambda scopes: (credentials["vertex"], None))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return credentials


async def test_azure_refreshes_its_token_off_the_event_loop(serve, connect, found):
    from azure.core.credentials import AccessToken

    threads = []

    class Credential:
        def get_token(self, *scopes, **_):
            assert scopes == ("https://ai.azure.com/.default",)
            threads.append(threading.current_thread())
            return AccessToken(f"token-{len(threads)}", int(time.time()) + (3600 if threads[1:] else 1))

    found["azure"] = Credential()
    server = await serve(*[stream("openai", responses_events("ok"))] * 3, fail(401))
    client = connect(server.origin, **AZURE)
    await asyncio.gather(*(client.ask() for _ in range(3)))
    assert sorted(head["Authorization"][-1] for _, head in server.heads) == ["1", "2", "2"]
    assert server.heads[0][0] == "/openai/v1/responses" and threading.current_thread() not in threads
    error = await client.error()
    assert error.code == "model_sign_in_failed" and "azure-identity" in error.message


async def test_bedrock_signs_the_bytes_that_it_sends_with_fresh_credentials(serve, connect, found):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials, RefreshableCredentials

    server = await serve(CLAUDE)
    client = connect(server.origin, **BEDROCK, model="anthropic.claude-x", extra_body={"metadata": {"user_id": "é"}})
    assert "Unable to locate credentials" in (await client.error()).message and not server.requests
    now = datetime.now(UTC)
    fresh = {"access_key": "NEW", "secret_key": "s", "token": "t", "expiry_time": (now + timedelta(1)).isoformat()}
    found["bedrock"] = RefreshableCredentials("OLD", "old", "old", now, lambda: fresh, "test")
    await client.ask()
    path, head = server.heads[0]
    names = head["Authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    seen = AWSRequest(
        "POST", server.origin + path, {n: head[n] for n in names}, msgspec.json.encode(server.requests[0])
    )
    seen.context["timestamp"] = head["X-Amz-Date"]
    auth = SigV4Auth(Credentials("NEW", "s", "t"), "bedrock-mantle", "eu-west-1")
    assert head["Authorization"].endswith(auth.signature(auth.string_to_sign(seen, auth.canonical_request(seen)), seen))
    assert path == "/anthropic/v1/messages" and head["X-Amz-Security-Token"] == "t"


async def test_vertex_gets_its_token_from_the_token_endpoint(serve, connect, found):
    from google.oauth2.credentials import Credentials

    issued = []

    async def token(_):
        issued.append(f"token-{len(issued) + 1}")
        return web.json_response({"access_token": issued[-1], "expires_in": 3600 if issued[1:] else 1})

    app = web.Application()
    app.router.add_post("/token", token)
    server = await serve(CLAUDE, CLAUDE, say("ok"))
    async with LocalServer(app, host="127.0.0.1") as issuer:
        uri = str(issuer.make_url("/token"))
        found["vertex"] = Credentials(None, refresh_token="r", token_uri=uri, client_id="c", client_secret="s")
        claude = connect(server.origin, **VERTEX, model="claude-x@1")
        for client in (claude, claude, connect(server.origin, **VERTEX, model="google/gemini")):
            assert (await client.ask()).reply.text == "ok"
    assert [head["Authorization"] for _, head in server.heads] == ["Bearer token-1", *["Bearer token-2"] * 2]
    assert [path.removeprefix("/v1/projects/shop/locations/global/") for path, _ in server.heads[1:]] == [
        "publishers/anthropic/models/claude-x@1:streamRawPredict",
        "endpoints/openapi/chat/completions",
    ]
    assert "model" not in server.requests[0] and server.requests[0]["anthropic_version"]


@pytest.mark.parametrize(
    ("cloud", "module"), [(AZURE, "azure.identity"), (BEDROCK, "botocore.session"), (VERTEX, "google.auth")]
)
async def test_a_missing_extra_is_named(talk, monkeypatch, cloud, module):
    monkeypatch.setitem(sys.modules, module, None)
    server, client = await talk(CLAUDE, **cloud)
    assert f"pip install '.[{cloud['provider']}]'" in (await client.error()).message and not server.requests


@pytest.mark.parametrize("provider", ["azure", "anthropic"])
async def test_claude_on_azure_gets_its_key_as_x_api_key(talk, monkeypatch, provider):
    monkeypatch.setenv("MY_KEY", "made-up")
    server, client = await talk(CLAUDE, provider=provider, model="claude-x", api_key_env="MY_KEY")
    await client.ask()
    assert server.heads[0][1]["x-api-key"] == "made-up"


async def test_further_headers_and_fields_are_sent_and_no_header_is_quoted(talk, monkeypatch):
    extra = {"seed": 7, "stream_options": {"more": True}}
    server, client = await talk(fail(400, "who is made-up-token?"), headers_env={"X-Team": "TEAM"}, extra_body=extra)
    monkeypatch.setenv("TEAM", "a\r\nX-Other: b")
    assert (await client.error()).code == "model_key_missing" and not server.requests
    monkeypatch.setenv("TEAM", "Token made-up-token")
    assert "who is [secret]?" in (await client.error()).message
    assert server.heads[0][1]["X-Team"] == "Token made-up-token" and server.requests[0]["seed"] == 7
    assert server.requests[0]["stream_options"] == {"include_usage": True, "more": True}


def test_each_cloud_has_its_usual_address():
    def url(**table):
        return msgspec.convert({"model": "claude", **table}, ModelSettings).url

    assert url(**BEDROCK) == "https://bedrock-mantle.eu-west-1.api.aws/anthropic"
    assert url(**VERTEX) == "https://aiplatform.googleapis.com/v1/projects/shop/locations/global/publishers/anthropic"
    assert url(**AZURE, base_url="https://x.example/", model="gpt") == "https://x.example/openai/v1"


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (AZURE, "needs a 'base_url'"),
        (AZURE | {"base_url": "http://x.example"}, "https://"),
        (BEDROCK | {"region": "x.example/"}, "needs a 'region'"),
        (VERTEX | {"project": ""}, "needs a 'project'"),
        (VERTEX | {"model": ""}, "'model' is missing"),
        ({"region": "eu"}, "only for provider"),
        ({"headers_env": {"Host": "A"}}, "not a header"),
        ({"headers_env": {"X": "Bearer sk-1"}}, "not a value"),
        ({"extra_body": {"tools": []}}, "cannot set 'tools'"),
    ],
)
def test_bad_settings_name_their_cause(table, words):
    with pytest.raises(msgspec.ValidationError, match=words):
        msgspec.convert({"provider": "openai", "model": "m", **table}, ModelSettings)
