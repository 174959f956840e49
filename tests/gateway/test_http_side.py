import asyncio
import socket

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.model_server import call, fail, say

from remit import Client, RemitError
from remit.api.catalog import VERBS
from remit.broker.home import Home
from remit.cli.admin.token import sign_in_link
from remit.gateway.http.health import worker_port
from remit.gateway.serve import serving
from remit.telemetry import metrics

TOOLS = '@tool\ndef pay(amount: int) -> str:\n    "Pay."\n    record(amount)\n    return "paid"'


async def test_the_client_follows_a_mission_through_a_restart_without_gap_or_repeat(team):
    team.configure({"a": 'tools.pay = "propose"'}, TOOLS)
    team.scripts["a"] = [call(("pay", {"amount": 1})), say("Paid. " * 200_000)]
    runtime = await team.here(serve=False)
    mine, theirs = [(await runtime.deployment.tokens.issue(user, 60))[0] for user in ("me", "ann")]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    url, seen, waits = f"http://127.0.0.1:{address[1]}", [], asyncio.Event()

    async def follow():
        async for kind, data in client.follow("m"):
            seen.append((kind, data))
            if kind == "mission" and data["state"] == "input_required":
                waits.set()

    async with Client(url, mine) as client, Client(url, theirs) as other:
        async with serving(runtime, Home(team.folder / "one"), address, runtime.settings):
            await client.submit("a", "Pay.", id="m")
            following = asyncio.create_task(follow())
            await waits.wait()
            with pytest.raises(RemitError, match="there is no mission"):
                await anext(other.follow("m", owner="me"))
        async with serving(runtime, Home(team.folder / "two"), address, runtime.settings):
            await client.approve("m", "t1.p1", arguments={"amount": 2})
            await following
            assert (await client.request("get", id="m"))["result"]["text"] == "Paid. " * 200_000
            assert [data["cursor"] for kind, data in seen if kind == "event"] == [
                e["cursor"] for e in await team.events()
            ]
    assert (seen[-1][1]["state"], team.ledger) == ("completed", [[2]])


async def test_a_link_signs_in_once_and_other_sites_get_nothing(team):
    team.configure({"a": ""})
    runtime = await team.here()
    code = (await sign_in_link(runtime.deployment, "ann", team.url)).partition("/#code=")[2]
    async with aiohttp.ClientSession(team.url) as http:

        async def session(method, token=None, headers=(), **more):
            given = dict(headers) | ({"Authorization": f"Bearer {token}"} if token else {})
            async with http.request(method, "/api/session", headers=given, **more) as response:
                assert "default-src 'none'" in response.headers["Content-Security-Policy"]
                return response.status, await response.json()

        assert (await session("GET", code))[0] == 401
        tries = await asyncio.gather(*(session("POST", json={"code": code}) for _ in range(4)))
        (token,) = [reply["token"] for status, reply in tries if status == 200]
        assert (await session("POST", json={"code": token}))[0] == 401
        assert (await session("GET", token))[1]["user"] == "ann"
        assert (await session("GET", token, {"Sec-Fetch-Site": "cross-site"}))[0] == 403
        assert (await session("DELETE", token))[0] == 200
        assert await runtime.deployment.tokens.valid() == []
        async with http.get("/openapi.json") as response:
            assert {f"/api/{verb}" for verb in VERBS} < set((await response.json())["paths"])


async def test_metrics_need_a_token_and_hold_no_words_of_a_user(team, monkeypatch):
    monkeypatch.setenv("REMIT_METRICS_TOKEN", "for scraping")
    metrics.counts.clear()
    team.configure({"a": 'tools.pay = "propose"', "b": "", "idle": ""}, TOOLS)
    team.scripts = {"a": [call(("pay", {"amount": 1}), ("SECRET", {}))], "b": [fail(500)]}
    runtime = await team.here(agents=["a", "b"])
    for agent in ("a", "b", "idle", "SECRET"):
        await team.submit(agent, "SECRET", f"SECRET-{agent}")
    await asyncio.gather(team.waiting("SECRET-a"), team.ended("SECRET-b"))

    async with worker_port(runtime.deployment, ("127.0.0.1", 0)) as worker, aiohttp.ClientSession() as http:
        for url in (worker, team.url):
            assert [(await http.get(f"{url}/{path}")).status for path in ("healthz", "readyz", "metrics")] == [
                200,
                200,
                401,
            ]
            text = await (await http.get(f"{url}/metrics", headers={"Authorization": "Bearer for scraping"})).text()
            samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
            found = {(each.name, *each.labels.values()): each.value for each in samples}
            assert "SECRET" not in text and found["remit_tokens_total", "a", "input"] > 0
            assert (
                found["remit_queue_depth", "idle", "work"] == 1 and found["remit_queue_age_seconds", "idle", "work"] > 0
            )
            assert [key[2] for key in found if key[:2] == ("remit_model_calls_total", "b")] != ["ok"]
    assert found["remit_waiting_missions",] == 1 and found["remit_projection_lag_commits",] >= 0


async def test_stray_bytes_in_a_cursor_and_a_silent_broker_get_the_apis_own_errors(team, monkeypatch):
    team.configure({"a": ""})
    tokens = (await team.here(worker=False)).deployment.tokens
    (token, _), (code, _) = await tokens.issue("me", 60), await tokens.issue("me", 60, is_code=True)
    await team.submit("a")
    reader, writer = await asyncio.open_connection(*team.url.removeprefix("http://").split(":"))
    head = f"GET /api/events?id=m HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n".encode()
    writer.write(head + b"Last-Event-ID: \xff\r\n\r\n")
    assert b" 400 " in await reader.readline()
    writer.close()

    monkeypatch.setattr("remit.gateway.http.access._BROKER_SECONDS", 0.2)
    team.server.freeze()
    try:
        async with aiohttp.ClientSession(team.url, timeout=aiohttp.ClientTimeout(20)) as http:
            response = await http.post("/api/session", json={"code": code})
            assert (response.status, (await response.json())["error"]["code"]) == (503, "unavailable")
    finally:
        team.server.thaw()
