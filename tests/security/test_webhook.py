import base64
import json
import shlex

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from standardwebhooks import Webhook, WebhookVerificationError
from support.answers import answer_open
from support.model_server import call, say
from support.team import eventually

from remit.base.errors import RemitError
from remit.broker import subjects
from remit.config.loading import load_settings

SECRET = "whsec_" + base64.b64encode(b"s" * 32).decode()
ENV = {"REMIT_WEBHOOK_SECRET": SECRET}


@pytest.fixture
async def receiver():
    """Answers with `status`, and keeps each request in `got` as (body, headers)."""

    async def receive(request):
        status = server.status
        server.got.append((await request.read(), dict(request.headers)))
        return web.Response(status=status, headers={"Location": "/elsewhere"})

    application = web.Application()
    application.add_routes([web.post("/hook-key", receive)])
    async with TestServer(application) as server:
        server.status, server.got = 204, []
        server.table = f'[webhook]\nurl = "{server.make_url("/hook-key")}"\n'
        yield server


async def all_sent(team):
    async def is_empty():
        return not (await team.nats.jetstream().stream_info(subjects.NOTICES)).state.messages

    await eventually(is_empty)


@pytest.mark.every_server
async def test_a_proposal_is_announced_signed_and_without_content_until_it_is_received(team, company, receiver):
    company(team, receiver.table)
    receiver.status = 307
    serve = await team.serve(ENV)
    await team.here(serve=False)
    await team.submit("a", "Pay SECRET-7.", user="bob")
    await eventually(lambda: "will be sent again" in serve.output)
    receiver.status = 204
    await all_sent(team)

    assert len(receiver.got) >= 2
    assert len({(body, headers["webhook-id"]) for body, headers in receiver.got}) == 1
    body, headers = receiver.got[-1]
    data = Webhook(SECRET).verify(body, headers)["data"]
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(body.replace(b"bob", b"ann"), headers)
    assert (data["owner"], data["mission"], data["tool"], data["deciders"]) == ("bob", "m", "pay", ["bob", "cy"])
    assert b"SECRET" not in body and "hook-key" not in serve.output

    status, _, errors = await team.remit("--user", "cy", *shlex.split(data["actions"][0]["command"])[1:])
    assert status == 0, errors
    await team.completed(user="bob")


async def test_notices_wait_for_serve_and_those_settled_meanwhile_are_dropped(team, company, receiver):
    company(team, receiver.table + "content = true")
    team.scripts["b"] = [call(("ask", {"question": "Which one?"})), say("Done.")]
    await (await team.serve(ENV)).kill()
    company(team, "")
    await team.here()
    company(team, receiver.table + "content = true")
    for agent, id in (("a", "proposes"), ("a", "canceled"), ("b", "asks"), ("b", "answered")):
        await team.submit(agent, id=id, user="bob")
        await team.waiting(id, "bob")
    await team.request("cancel", "bob", id="canceled")
    await answer_open(team, "This.", "answered", user="bob")
    await team.serve(ENV)
    await all_sent(team)
    sent = {(data := json.loads(body)["data"])["mission"]: data for body, _ in receiver.got}
    assert {id: data["content"] for id, data in sent.items()} == {
        "proposes": {"arguments": {"invoice": "SECRET-7"}},
        "asks": {"text": "Which one?"},
    }
    (action,) = sent["asks"]["actions"]
    await team.request(action["verb"], "bob", **action["request"], text="That.")
    await team.completed("asks", "bob")


@pytest.mark.parametrize(
    ("table", "secret", "cause"),
    [
        ('url = "ftp://127.0.0.1/"', SECRET, "webhook.url: expected a URL"),
        ('url = "http://127.0.0.1:port/"', SECRET, "webhook.url: expected a URL"),
        (f'url = "http://127.0.0.1/"\nsecret_env = "{SECRET}"', SECRET, "the name of an environment variable"),
        ('url = "http://127.0.0.1/"', "", "REMIT_WEBHOOK_SECRET, is not set"),
        ('url = "http://127.0.0.1/"', "whsec_c2hvcnQ=", "not 24 to 64 bytes"),
    ],
)
def test_a_mistake_is_named_without_the_secret(tmp_path, monkeypatch, table, secret, cause):
    (tmp_path / "remit.toml").write_text(f"[webhook]\n{table}")
    monkeypatch.setenv("REMIT_WEBHOOK_SECRET", secret)
    with pytest.raises(RemitError, match=cause) as raised:
        load_settings(tmp_path / "remit.toml").webhook.secret()
    assert SECRET not in raised.value.message
