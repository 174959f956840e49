"""Signing in through a real OpenID provider, in a real browser and with its access tokens."""

import asyncio
import base64
import json
import re
import signal
import time

import httpx
import pytest
from joserfc.jwk import OctKey
from playwright.async_api import expect
from support.browser import accessible, chromium
from support.oidc import AUDIENCE, key, openid_provider
from support.team import eventually

from remit.base.errors import RemitError
from remit.broker import subjects
from remit.broker.stores.tokens import ProviderLogin
from remit.config.loading import load_settings
from remit.events.policy.members import Membership, key_of, members_of
from remit.gateway.http.throttle import MOST_FAILURES

ROLES = """
[roles.staff]
agents = ["*"]
tools = ["*"]
[roles.finance]
audits = ["role:staff"]
[users.cy]
oidc_subject = "s-cy"
"""
RECHECK = 3
ANN = {"name": "Ann", "preferred_username": "Ann.Lee", "email": "ann@example.com", "groups": ["Staff", "Other"]}


@pytest.fixture
async def provider(tmp_path, monkeypatch, request):
    monkeypatch.setenv("CLIENT_SECRET", "the client's secret")
    async with openid_provider(tmp_path / "provider", **getattr(request, "param", {})) as provider:
        yield provider


@pytest.fixture
async def api(team):
    async with httpx.AsyncClient(trust_env=False, timeout=30) as client:

        def send(token, verb="list", url=None, headers=None, **body):
            headers = {"Authorization": f"Bearer {token}"} | (headers or {})
            return client.post(f"{url or team.url}/api/{verb}", headers=headers, json=body)

        send.client = client
        yield send


async def sign_in(browser, url, who):
    page = await (await browser.new_context()).new_page()
    await page.goto(url)
    await page.get_by_role("button", name="company account").click()
    await page.get_by_label("Who").fill(who)
    await page.get_by_role("button", name="Continue").click()
    return page


async def asker(page, api):
    """Gives the status of a request in this browser's session, to any `serve`."""
    await page.get_by_role("navigation").wait_for()
    held = json.loads(await page.evaluate("localStorage.getItem('remit-session')"))
    (cookie,) = [each for each in await page.context.cookies() if each["name"].startswith("remit_")]
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")
    assert cookie["value"] not in await page.evaluate("JSON.stringify([localStorage, sessionStorage, document.cookie])")
    headers = {"Remit-Session": held["handle"], "Cookie": f"{cookie['name']}={cookie['value']}"}

    async def status(url=None, **more):
        return (await api("unused", url=url, headers=headers | more)).status_code

    status.user = held["user"]
    return status


async def has_status(ask, wanted):
    return await ask() == wanted


@pytest.mark.parametrize("provider", [{}, {"GROUPS_IN_ID_TOKEN": "1"}], indirect=True, ids=["user info", "ID token"])
async def test_a_browser_signs_in_and_loses_access_in_the_stated_time_when_its_group_goes(team, company, provider, api):
    company(team, provider.table(f"recheck_seconds = {RECHECK}"), ROLES)
    provider.put("s-ann", ANN)
    runtime, other = await team.here(), await team.serve()
    async with chromium() as browser:
        page = await sign_in(browser, f"{team.url}/#/agents", "s-ann")
        ann = await asker(page, api)
        assert page.url == f"{team.url}/#/agents" and re.fullmatch("ann-lee-[0-9a-f]{12}", ann.user)
        assert await ann(**{"Sec-Fetch-Site": "cross-site"}) == 403
        await team.submit("b", user=ann.user)
        await team.completed(user=ann.user)
        assert re.search(rf"{ann.user} +staff .* Ann", (await team.remit("users"))[1])

        # Both `serve` check, and the provider ends a sign-in whose refresh token is used twice.
        provider.put("s-ann", ANN | {"name": "Ann Park", "preferred_username": "park", "groups": ["Staff", "Finance"]})
        began = time.time()
        while time.time() < began + RECHECK + 1:
            assert (await ann(), await ann(other.url)) == (200, 200)
            await asyncio.sleep(0.2)
        member = (await runtime.deployment.directory.roster()).members[ann.user]
        assert (member.name, set(member.roles), member.email) == ("Ann Park", {"staff", "finance"}, "ann@example.com")

        provider.put("s-ann", ANN | {"groups": ["Other"]})
        await asyncio.sleep(RECHECK + 1)
        assert {await ann(), await ann(other.url)} <= {401, 503}
        await expect(page.get_by_text("Your session has ended")).to_be_visible(timeout=20_000)
        await accessible(page)
        assert (await team.submit("b", id="later", user=ann.user))["error"]["code"] == "forbidden"

        provider.put("s-ann", ANN)
        again = await asker(await sign_in(browser, team.url, "s-ann"), api)
        assert (again.user, await again(), await ann()) == (ann.user, 200, 401)


async def test_a_listed_user_signs_in_as_themselves_and_refusals_say_why(team, company, provider, api):
    company(team, provider.table(f"recheck_seconds = {RECHECK}"), ROLES)
    provider.put("s-cy", {})
    provider.put("s-guest", {"preferred_username": "cy", "groups": ["Guests"]})
    runtime = await team.here()
    async with chromium() as browser:
        for who, cause in (("s-guest", "is in no group that may use Remit"), ("", "refused: access_denied")):
            page = await sign_in(browser, team.url, who)
            await expect(page.get_by_text(cause)).to_be_visible()
        await page.goto(f"{team.url}/?code=planted&state=planted")
        await expect(page.get_by_text("did not begin that sign-in")).to_be_visible()
        forged = {"code": "planted", "code_verifier": "v" * 50, "nonce": "n"}
        assert (await api.client.put(f"{team.url}/api/oidc", json=forged)).status_code == 401
        assert await runtime.deployment.directory.memberships() == {}

        cy = await asker(await sign_in(browser, team.url, "s-cy"), api)
        assert (cy.user, await cy()) == ("cy", 200)
    provider.process.send_signal(signal.SIGSTOP)
    await eventually(lambda: has_status(cy, 503))
    provider.process.send_signal(signal.SIGCONT)
    await eventually(lambda: has_status(cy, 200))
    provider.put("s-cy", None)
    await eventually(lambda: has_status(cy, 401))


async def test_the_api_takes_only_valid_tokens_of_the_provider_and_a_bad_one_creates_nothing(
    team, company, provider, api
):
    company(team, provider.table(), ROLES)
    runtime, now = await team.here(), int(time.time())
    head, claims, signature = provider.token().split(".")
    unsigned = base64.urlsafe_b64encode(b'{"alg": "none"}').decode().rstrip("=")
    for token in (
        provider.token(key("forger")),
        provider.token(key("forger"), {"kid": "k2", "jwk": key("forger").as_dict(private=False)}),
        provider.token(OctKey.import_key(key().as_dict()["n"]), {"alg": "HS256"}),
        f"{unsigned}.{claims}.",
        f"{head}.{provider.token(sub='s-cy').split('.')[1]}.{signature}",
        provider.token(exp=now - 30, iat=now - 90),
        provider.token(exp=None),
        provider.token(nbf=now + 600),
        provider.token(aud="remit"),
        provider.token(aud=None),
        provider.token(iss=f"{provider.issuer}/other"),
        provider.token(sub=None),
        provider.token(sub=["s-1"]),
        provider.token(groups=None),
        provider.token(groups=["Guests"]),
        "a.b.c",
        "opaque",
    ):
        assert (await api(token, "submit", agent="b", objective="Go.")).status_code == 401, token
    streams = runtime.deployment.streams
    assert (
        await runtime.deployment.keys.users()
        == []
        == await streams.subjects(subjects.DIRECTORY, subjects.membership("*"))
    )

    asked = {"grant_type": "client_credentials", "resource": AUDIENCE}
    token = (await api.client.post(f"{provider.issuer}/token", data=asked, auth=("robot", "robot"))).json()[
        "access_token"
    ]
    mission = (await api(token, "submit", agent="b", objective="Go.", id="m")).json()
    await team.completed(user=mission["user"])
    assert (await api(provider.token(), "get", id="m", owner=mission["user"])).status_code == 404
    auditor = provider.token(sub="s-2", groups="Finance")
    assert (await api(auditor, "get", id="m", owner=mission["user"])).status_code == 200
    assert (await team.remit("replay", "m", "--user", mission["user"]))[0] == 0

    # A newer token has taken the group away, and an older one does not bring it back.
    await asyncio.sleep(1)
    assert (await api(provider.token(sub="robot", groups=[]))).status_code == 401
    assert (await api(token)).status_code == 401


async def test_an_older_token_adds_no_group_and_a_new_issuer_gets_no_refresh_token(team, company, provider, api):
    company(team, provider.table(f"recheck_seconds = {RECHECK}"), ROLES)
    provider.put("s-ann", ANN)
    directory = (await team.here()).deployment.directory
    async with chromium() as browser:
        ann = await asker(await sign_in(browser, team.url, "s-ann"), api)
    await asyncio.sleep(1)
    older = provider.token(sub="s-ann", groups=["Staff", "Finance"])
    await asyncio.sleep(RECHECK)
    assert (await api(older)).status_code == 200
    assert [each.groups for each in (await directory.memberships()).values()] == [("Staff",)]

    for n in range(MOST_FAILURES):
        await api(f"guess-{n}")
    assert (await api(provider.token(key("forger")))).status_code == 429
    assert (await api(provider.token(sub="s-ann"))).status_code == 200

    company(team, provider.table().replace(provider.issuer, f"{provider.issuer}/other"), ROLES)
    assert (await team.remit("users", "apply", "--yes"))[0] == 0

    async def has_ended():
        return await directory.get(
            subjects.provider_login(key_of(provider.issuer, "s-ann")), ProviderLogin
        ) == ProviderLogin(1)

    await eventually(has_ended)
    assert await ann() != 200


async def test_erasing_a_member_erases_their_name(team, company, provider, api, quick_erasure):
    company(team, provider.table(), ROLES)
    directory = (await team.here()).deployment.directory
    await api(provider.token(**ANN), "submit", agent="b", objective="Go.")
    assert (await api(provider.token(**ANN), "erase", everything=True)).status_code == 200
    assert [*(await directory.memberships()).values()] == [Membership(1)]


def test_groups_lapse_unconfirmed_and_count_only_for_their_issuer(tmp_path):
    table = '[oidc]\nissuer = "https://id"\nclient_id = "c"\ngroups = { Staff = "staff" }\nmembers.daily_tokens = 5'
    (tmp_path / "remit.toml").write_text(f"[roles.staff]\n{table}")
    roster = load_settings(tmp_path / "remit.toml").roster
    people = [
        Membership(1, id, issuer, groups=("Staff",), until=10) for id, issuer in (("a", "https://id"), ("b", "x"))
    ]
    assert roster.get("anybody") is None
    assert {id: user.daily_tokens for id, user in members_of(roster.provider, people, 9).items()} == {"a": 5}
    assert members_of(roster.provider, people, 10) == {}


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('issuer = "http://id.example.com"\ngroups.a = "staff"', "must begin with https"),
        ('issuer = "https://id"', "nobody could sign in"),
        ('issuer = "https://id"\ngroups.a = "staf"', "did you mean 'role:staff'"),
        ('issuer = "https://id"\nclient_secret_env = "s3-cr3t"', "the name of an environment variable"),
        ('issuer = "https://id"\n[users.a]\noidc_subject = "s"\n[users.b]\noidc_subject = "s"', "a has the same"),
    ],
)
def test_a_mistake_in_the_table_is_named(tmp_path, table, cause):
    (tmp_path / "remit.toml").write_text(f'[roles.staff]\n[oidc]\nclient_id = "c"\n{table}')
    with pytest.raises(RemitError, match=cause):
        load_settings(tmp_path / "remit.toml")


async def test_failed_sign_ins_are_throttled_by_address_without_locking_out_who_is_in(team, api):
    team.configure({"b": ""})
    tokens = (await team.here(worker=False)).deployment.tokens
    (known, _), (new, _) = await tokens.issue("me", 60), await tokens.issue("me", 60)
    assert (await api(known)).status_code == 200
    assert {(await api("one stale token")).status_code for _ in range(MOST_FAILURES + 5)} == {401}
    for n in range(MOST_FAILURES - 1):
        sent = api(f"guess-{n}") if n % 2 else api.client.post(f"{team.url}/api/session", json={"code": f"guess{n}"})
        assert (await sent).status_code == 401
    refused = await api(new)
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "60")
    assert (await api.client.put(f"{team.url}/api/session", json={"code": "guess"})).status_code == 429
    beside = {"Authorization": f"Bearer {known}"}
    assert (await api.client.post(f"{team.url}/api/session", json={"code": "x"}, headers=beside)).status_code == 429
    assert (await api(known)).status_code == 200
    assert (await api(new, headers={"X-Forwarded-For": "127.0.0.1, 203.0.113.9"})).status_code == 200
