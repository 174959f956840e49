import asyncio
import json
import socket

import aiohttp
import pytest
from nats.errors import NoRespondersError
from nats.micro.service import ServiceInfo, ServicePing, ServiceStats
from support.team import eventually

from remit.api.catalog import VERBS
from remit.base.errors import RemitError
from remit.broker.home import Home
from remit.gateway.serve import serving


@pytest.fixture
async def serve(team):
    team.configure({"cash": ""})
    runtime = await team.here(worker=False, serve=False)
    return lambda port=0, home="a": serving(runtime, Home(team.folder / home), ("127.0.0.1", port), runtime.settings)


async def discover(team, subject, kind):
    return kind.from_dict(json.loads((await team.nats.request(subject, b"{}", 10)).data))


async def test_a_failure_has_a_body_and_the_micro_headers(team, serve):
    async with serve():
        for verb, body, status, cause in [
            ("get", b'{"id": "none"}', "404", "no mission 'none'"),
            ("lsit", b"", "404", "did you mean 'list'"),
            ("get", b'{"id": "a.>"}', "400", "letters, digits"),
            ("list", '{"é\\r\\nX: y": 1}'.encode(), "400", "unknown key"),
            ("list", json.dumps({"k" * 900_000: 1}).encode(), "400", "unknown key"),
        ]:
            reply = await team.nats.request(f"remit.api.me.{verb}", body, 10)
            assert list(json.loads(reply.data)) == ["error"] and cause in json.loads(reply.data)["error"]["message"]
            assert list(reply.headers) == ["Nats-Service-Error", "Nats-Service-Error-Code"]
            assert cause in reply.headers["Nats-Service-Error"] and reply.headers["Nats-Service-Error-Code"] == status
        fine = await team.nats.request("remit.api.me.list", b"", 10)
        assert (fine.headers, json.loads(fine.data)) == (None, {"missions": [], "next": None})


@pytest.mark.every_server
async def test_it_is_a_discoverable_micro_service(team, serve):
    async with serve():
        await team.request("get", id="none")
        ping = await discover(team, "$SRV.PING", ServicePing)
        info = await discover(team, "$SRV.INFO.remit", ServiceInfo)
        stats = await discover(team, f"$SRV.STATS.remit.{ping.id}", ServiceStats)
    assert info.description and [end.subject for end in info.endpoints] == [f"remit.api.*.{verb}" for verb in VERBS]
    (used,) = (end for end in stats.endpoints if end.num_requests)
    assert (used.name, used.num_requests, used.num_errors, used.last_error) == ("get", 1, 1, "not_found")


async def test_replies_go_only_to_the_callers_inbox_and_only_once(team, serve):
    heard = []

    async def hear(message):
        heard.append(message.subject)

    refused = ["remit.agent.cash.mission.ada", "_INBOX_ada.x", "_INBOXES.x"]
    for subject in [*refused, "_INBOX_me.x"]:
        await team.nats.subscribe(subject, cb=hear)
    async with serve(), serve(home="b"):
        for reply in [*refused, ""]:
            await team.nats.publish("remit.api.me.submit", b"{}", reply)
        await team.nats.publish("$SRV.PING", b"", refused[0])
        await team.nats.publish("remit.api.me.list", b"", "_INBOX_me.x")
        await eventually(lambda: heard)
    async with serve():
        assert (await team.request("list"))["missions"] == []
    assert heard == ["_INBOX_me.x"]


async def test_a_caller_with_too_many_open_requests_is_refused_alone_and_a_stop_answers_the_rest(
    team, serve, monkeypatch
):
    monkeypatch.setattr("remit.gateway.dispatch.MAX_OPEN_FOR_USER", 2)
    async with serve():
        waiting = [asyncio.create_task(team.request("get", id="m", wait=60)) for _ in range(3)]
        (refused,), waiting = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
        assert refused.result()["error"]["code"] == "busy"
        assert (await team.request("list", "ada"))["missions"] == []
    assert [(await request)["error"]["code"] for request in waiting] == ["unavailable"] * 2


async def test_a_fault_inside_is_answered_without_its_message(team, serve, monkeypatch):
    monkeypatch.setattr("remit.projections.views.Views.missions", lambda *_, **__: int("SECRET"))
    async with serve():
        error = (await team.request("list"))["error"]
    assert error["code"] == "internal" and "SECRET" not in error["message"]


async def test_a_taken_port_is_one_line_and_nothing_is_answered(team, serve):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(RemitError, match=f"^cannot listen on 127.0.0.1:{port}: address already in use"):
            async with serve(port):
                pass
    with pytest.raises(NoRespondersError):
        await team.request("list")


async def test_readiness_follows_the_broker(team, serve):
    async with serve() as served, aiohttp.ClientSession(served.url) as http:

        async def answers(path, status):
            async with http.get(path) as response:
                return response.status == status

        assert await answers("/readyz", 200)
        await asyncio.to_thread(team.server.stop)
        await eventually(lambda: answers("/readyz", 503))
        assert await answers("/healthz", 200)
        await asyncio.to_thread(team.server.start)
        await eventually(lambda: answers("/readyz", 200))
        await eventually(lambda: team.nats.is_connected)
        assert (await team.request("list"))["missions"] == []
