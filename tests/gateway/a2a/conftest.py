"""Agents that are offered over A2A, official clients for them, and a web server of the caller's."""

import asyncio
import contextlib
import uuid

import httpx
import pytest
from a2a import types
from a2a.client import ClientConfig, create_client
from aiohttp import web
from aiohttp.test_utils import TestServer
from google.protobuf.json_format import MessageToDict, ParseDict
from support.model_server import call, say

TOOLS = '''
@tool
def pay(invoice: str) -> str:
    """Pay an invoice."""
    record(invoice)
    return "paid"

@tool(effect="read")
def report() -> File:
    """Write the report."""
    block_until("report")
    return File("report.csv", "a,b", "text/csv")
'''
AGENTS = {
    "plain": 'a2a = true\ndescription = "Says it is done, café."',
    "asker": "a2a = true",
    "payer": 'a2a = true\ntools = { pay = "propose" }',
    "checked": 'a2a = true\ntools = { pay = "propose" }\napprovers = ["bob"]\nowner_approves = false',
    "slow": 'a2a = true\ntools = { report = "auto" }',
    "hidden": "",
}


class Office:
    def __init__(self, team, stack):
        self.team, self._stack = team, stack

    async def open(self, extra="", serve=True):
        self.team.configure(AGENTS, TOOLS, extra)
        paying = [call(("pay", {"invoice": "7"})), say("Paid.")]
        self.team.scripts |= {
            "asker": [call(("ask", {"question": "Which year?"})), call(("ask", {"question": "Sure?"})), say("Fine.")],
            "payer": paying,
            "checked": paying,
            "slow": [call(("report", {}), text="One moment."), say("Here it is.")],
        }
        self.runtime = await self.team.here(serve=serve)
        self.http = await self.login("me")

    async def login(self, user):
        self.token, _ = await self.runtime.deployment.tokens.issue(user, 600)
        client = httpx.AsyncClient(headers={"Authorization": f"Bearer {self.token}"}, timeout=60, trust_env=False)
        return await self._stack.enter_async_context(client)

    async def client(self, agent, binding="JSONRPC", url=None, http=None, verifier=None, **config):
        config = ClientConfig(httpx_client=http or self.http, supported_protocol_bindings=[binding], **config)
        return await create_client(f"{url or self.team.url}/a2a/{agent}", config, signature_verifier=verifier)

    def request(self, *parts, configuration=None, **fields):
        parts = [{"text": part} if isinstance(part, str) else part for part in parts]
        message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts} | fields
        return ParseDict({"message": message, "configuration": configuration}, types.SendMessageRequest())

    async def events(self, client, *parts, **fields):
        return [MessageToDict(event) async for event in client.send_message(self.request(*parts, **fields))]

    async def send(self, client, *parts, **fields):
        return (await self.events(client, *parts, **fields))[0]["task"]


@pytest.fixture
async def office(team):
    async with contextlib.AsyncExitStack() as stack:
        yield Office(team, stack)
        team.open_gate("report")


@pytest.fixture
async def site():
    """On loopback. It answers a POST with the next of `statuses`, or 200, and keeps it in `posts`."""

    async def hook(request):
        status = server.statuses.pop(0) if server.statuses else 200
        server.posts.append((status, request.headers, await request.json()))
        return web.Response(status=status)

    async def file(request):
        server.gets.append(request.path)
        if request.match_info["name"] == "huge":
            await (response := web.StreamResponse(headers={"Content-Length": str(2**30)})).prepare(request)
            await response.write(b"x")
            await asyncio.sleep(1)
            return response
        return web.Response(text="x" * 2_000_000 if request.match_info["name"] == "large" else "fetched words")

    application = web.Application()
    application.add_routes([web.post("/hook", hook), web.get("/files/{name}", file)])
    async with TestServer(application) as server:
        server.posts, server.gets, server.statuses = [], [], []
        server.url = f"http://127.0.0.1:{server.port}"
        yield server
