"""Webhooks as GitHub, Stripe and Slack sign them. The last two are signed by their makers' libraries."""

import hashlib
import hmac
import json
import time
from urllib.parse import urlencode

import httpx
import pytest
from slack_sdk.signature import SignatureVerifier
from stripe import WebhookSignature
from support.team import eventually

from remit.gateway.http.signatures import verified

SECRET = "whsec_thesendersownsecret0123"


def github(body, secret=SECRET, age=0):
    return {"X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), body.encode(), hashlib.sha256).hexdigest()}


def stripe(body, secret=SECRET, age=0):
    at = int(time.time()) - age
    header = f"t={at},v1=ofanearliersecret,v1={WebhookSignature._compute_signature(f'{at}.{body}', secret)}"
    assert WebhookSignature.verify_header(body, header, secret, tolerance=None)
    return {"Stripe-Signature": header}


def slack(body, secret=SECRET, age=0):
    at = str(int(time.time()) - age)
    signature = SignatureVerifier(secret).generate_signature(timestamp=at, body=body)
    return {"X-Slack-Request-Timestamp": at, "X-Slack-Signature": signature}


SENDERS = {"github": github, "stripe": stripe, "slack": slack}


@pytest.fixture
async def post(team):
    team.configure({"a": ""})
    await team.here()
    async with httpx.AsyncClient(trust_env=False) as client:
        yield lambda id, body, headers: client.post(f"{team.url}/hooks/me/{id}", content=body, headers=headers)


async def payloads(team, id, count):
    async def have_ended():
        history = (await team.request("schedule_get", id=id))["history"]
        assert len(history) <= count
        return [run["outcome"] for run in history] == ["completed"] * count

    await eventually(have_ended)
    return [each["messages"][1]["content"].rpartition("outside:\n")[2] for each in team.requests("a")[-count:]]


def test_the_example_in_the_documentation_of_github():
    headers = {"X-Hub-Signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}
    assert verified("github", "It's a Secret to Everybody", headers, b"Hello, World!").payload == b"Hello, World!"


async def test_each_sender_is_taken_once_and_only_with_its_own_kind_of_signature(team, post):
    for name, sign in SENDERS.items():
        flags = ("--webhook", "--signature", name.title(), "--secret-env", "S")
        env = team.environment() | {"S": f"{SECRET}\r\n"}
        code, output, errors = await team.remit("schedule", "add", name, "a", "Go.", *flags, env=env)
        assert code == 0 and f"signed by {name}" in output and SECRET not in output + errors
        body = json.dumps({"id": "evt_1", "event_id": "Ev1", "text": "café"}, ensure_ascii=False)
        wrong = [{}, sign(body + " "), sign(body, "another secret"), *(f(body) for f in SENDERS.values() if f != sign)]
        for headers in wrong + [sign(body, age=age) for age in (400, -400) if name != "github"]:
            assert (await post(name, body, headers)).status_code == 401
        for attempt in (1, 2):
            again = body if name == "github" else body.replace("{", f'{{"attempt": {attempt}, ')
            assert (await post(name, again, sign(again) | {"X-GitHub-Delivery": str(attempt)})).is_success
        assert json.loads((await payloads(team, name, 1))[0])["text"] == "café"


async def test_tests_of_the_address_start_nothing_and_forms_arrive_as_json(team, post):
    add = {"agent": "a", "objective": "Go.", "webhook": True}
    assert (
        "signing secret" in (await team.request("schedule_add", id="s", signature="slack", **add))["error"]["message"]
    )
    await team.request("schedule_add", id="s", signature="slack", secret=SECRET, **add)
    body = json.dumps({"type": "url_verification", "challenge": "abc"})
    assert (await post("s", body, slack(body))).json() == {"challenge": "abc"}
    body = urlencode({"token": "old-secret", "command": "/ask", "text": "a & b"})
    answer = await post("s", body, slack(body))
    assert (answer.status_code, answer.text) == (200, "")
    assert json.loads((await payloads(team, "s", 1))[0]) == {"command": "/ask", "text": "a & b"}

    secret = (await team.request("schedule_add", id="g", signature="github", **add))["secret"]
    assert (await post("g", "{}", github("{}", secret) | {"X-GitHub-Event": "ping"})).status_code == 200
    body = urlencode({"payload": '{"action": "opened"}'})
    await post("g", body, github(body, secret))
    assert await payloads(team, "g", 1) == ['{"action": "opened"}']


async def test_an_edit_keeps_the_secret_or_replaces_it_and_never_shows_it(team, post):
    add = {"agent": "a", "objective": "Go.", "webhook": True, "signature": "stripe", "secret": SECRET}
    replies = [await team.request("schedule_add", id="s", **add)]
    replies.append(await team.request("schedule_edit", id="s", title="Paid"))
    assert (await post("s", "{}", stripe("{}"))).status_code == 202
    replies.append(await team.request("schedule_edit", id="s", secret=f"{SECRET}new"))
    assert [(await post("s", "{}", stripe("{}", SECRET + end))).status_code for end in ("", "new")] == [401, 202]
    assert replies[-1]["changes"][0]["fields"][0]["field"] == "secret" and SECRET not in json.dumps(replies)
    assert "go with 'webhook'" in json.dumps(await team.request("schedule_edit", id="s", daily="9am", secret=SECRET))
