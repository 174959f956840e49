import asyncio
import gzip
import io
import json
import random
import re

from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from support.team import eventually

from remit.api.catalog import VERBS
from remit.broker import subjects
from remit.gateway.http.access import USER, guard, public


async def token_for(team, user, *options):
    status, output, errors = await team.remit("token", user, *options)
    assert status == 0, errors
    return output.strip()


async def test_a_token_acts_as_its_user_until_it_is_revoked(team, company, post):
    company(team)
    runtime = await team.here(serve=False)
    serve = await team.serve()
    bob = await token_for(team, "bob")
    ann, _ = await runtime.deployment.tokens.issue("ann", 60)

    status, mission = await post(serve, "submit", bob, json={"agent": "a", "objective": "Pay.", "id": "m"})
    assert (status, mission["user"]) == (200, "bob")
    waiting = await team.waiting(user="bob")
    assert await post(serve, "get", bob, json={"id": "m"}) == (200, waiting)
    decision = {"id": "m", "owner": "bob", "proposal": waiting["proposals"][0]["id"]}
    assert (await post(serve, "approve", ann, json=decision))[0] == 404
    assert (await post(serve, "approve", bob, json=decision))[0] == 200
    await team.completed(user="bob")
    assert (await post(serve, "reject", bob, json=decision))[0] == 409

    (listed,) = json.loads((await team.remit("token", "bob", "--list", "--json"))[1])["tokens"]
    secret = bob.rpartition("_")[2]
    assert bob == f"remit_{listed['id']}_{secret}"
    assert secret not in repr(await runtime.deployment.directory.scan(subjects.token("*"), dict)) + serve.output
    assert (await team.remit("token", "--revoke", listed["id"]))[0] == 0

    async def is_refused():
        return (await post(serve, "list", bob))[0] == 401

    await eventually(is_refused, 3)
    assert (await post(serve, "list", ann))[0] == 200


async def test_a_user_who_is_removed_and_added_again_has_no_tokens(team, company):
    company(team)
    tokens = (await team.here(serve=False)).deployment.tokens
    for user in ("bob", "cy"):
        await tokens.issue(user, 60)
    company(team, users="[users.cy]")
    status, _, errors = await team.remit("users", "apply")
    assert status == 2 and "removed: ann, bob" in errors
    assert (await team.remit("users", "apply", "--yes"))[0] == 0
    assert "not one of this deployment's users" in (await team.remit("token", "bob"))[2]
    assert [user["id"] for user in json.loads((await team.remit("users", "--json"))[1])["users"]] == ["cy"]
    assert (await team.remit("users", "clear", "--yes"))[0] == 0
    assert json.loads((await team.remit("users", "--json"))[1]) == {"users": []}
    assert [token.user for token in await tokens.valid()] == ["cy"]


async def test_bad_requests_get_4xx(team, company, post):
    company(team)
    tokens = (await team.here(serve=False)).deployment.tokens
    serve = await team.serve()
    (token, _), (expired, _) = await tokens.issue("ann", 3600), await tokens.issue("ann", 0)
    wrong = token[:-1] + ("0" if token[-1] != "0" else "1")
    for header in ("", "Bearer", "Bearer é", f"Basic {token}", f"Bearer {wrong}", f"Bearer {expired}", token):
        status, reply = await post(serve, "list", headers={"Authorization": header})
        assert (status, reply["error"]["code"]) == (401, "unauthorized")
    assert (await post(serve, f"list?access_token={token}"))[0] == 401
    assert (await post(serve, "List/", headers={"authorization": f"bearer  {token}"}, data=b"\xef\xbb\xbf{}"))[0] == 200

    zipped = {"Content-Encoding": "gzip"}
    for status, verb, options in [
        (405, "list", {"method": "GET"}),
        (404, "lst", {}),
        (404, "a/%ff%00", {}),
        (400, "get", {"data": b"\xff{"}),
        (400, "get", {"data": b'{"id": ' + b"[" * 100_000}),
        (400, "get", {"data": b'{"id": "\\ud800"}'}),
        (400, "get", {"data": b"not gzip", "headers": zipped}),
        (413, "get", {"data": io.BytesIO(b" " * (2**20 + 1))}),
        (413, "get", {"data": gzip.compress(b" " * 2**24), "headers": zipped}),
    ]:
        assert (await post(serve, verb, token, **options))[0] == status, (verb, status)

    await post(serve, "submit", token, json={"agent": "a", "objective": "Pay.", "id": "m"})
    await team.waiting(user="ann")
    chance = random.Random(1)
    keys = "owner task proposal proposals arguments text question after offset limit since until by step name tokens"
    values = [None, True, -1, 1, 2**63, 10**30, 1e308, "", "m", "a.>", "*", "\0", "é" * 300, "9" * 30, [], ["x"], {}]
    for verb in VERBS:
        for key in keys.split():
            for value in chance.sample(values, 4):
                body = {"id": "m"} if verb not in ("list", "inbox", "audit", "usage", "agents") else {}
                status, reply = await post(serve, verb, token, json=body | {key: value})
                assert status < 500, (verb, key, value, reply)

    host, port = re.search(r"http://(127[\d.]+):(\d+)", serve.output).groups()
    mission = b'{"agent": "b", "objective": "Go."}'
    parent = b"traceparent: 00-%s-%s-01\r\n" % (b"1" * 32, b"2" * 16)
    for header, wanted in [(parent + b"tracestate: a=\xff", b"200"), (b"traceparent: \xff", b"200"), (b"\0", b"400")]:
        reader, writer = await asyncio.open_connection(host, port)
        head = b"POST /api/submit HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\n" % token.encode()
        writer.write(head + header + b"\r\nContent-Length: %d\r\n\r\n" % len(mission) + mission)
        assert (await reader.readline()).split()[1] == wanted, header
        writer.close()
    assert token not in serve.output


async def test_a_route_that_is_added_later_needs_a_token_unless_it_is_public(team, company):
    company(team)
    tokens = (await team.here(worker=False, serve=False)).deployment.tokens

    async def who(request):
        return web.Response(text=request[USER])

    @public
    async def anyone(_):
        return web.Response()

    application, mounted = web.Application(middlewares=[guard(tokens)]), web.Application()
    mounted.add_routes([web.get("/who", who), web.get("/anyone", anyone)])
    application.add_subapp("/more", mounted)
    async with TestClient(TestServer(application)) as client:
        assert [(await client.get(f"/more/{path}")).status for path in ("who", "anyone", "none")] == [401, 200, 404]
        headers = {"Authorization": f"Bearer {(await tokens.issue('cy', 60))[0]}"}
        assert await (await client.get("/more/who", headers=headers)).text() == "cy"
