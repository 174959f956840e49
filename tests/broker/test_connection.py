import asyncio
import base64
import os
import socket
import sys
from dataclasses import replace

import nkeys
import psutil
import pytest
from nats import errors
from nats.aio.client import Client
from structlog.testing import capture_logs
from support.nats_server import NatsServer

from remit.base.errors import RemitError
from remit.broker.connection import connect as connection
from remit.broker.connection.address import ServerAddress
from remit.broker.connection.connect import connect

USERS = """authorization { users: [
  { user: ann, password: right, permissions: { publish: ["open.>"], subscribe: ["open.>", "_ann.>"] } }
] }"""


@pytest.fixture
async def join():
    clients = []

    async def join(url, *, forever=True, on_reconnect=None, **settings):
        address = replace(ServerAddress.from_url(url), **settings)
        clients.append(await connect(address, name="test", forever=forever, on_reconnect=on_reconnect))
        return clients[-1]

    yield join
    for client in clients:
        await client.close()


@pytest.fixture
def guarded(tmp_path):
    with NatsServer(tmp_path, extra_config=USERS) as server:
        yield server


@pytest.fixture
def closed_url():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"nats://127.0.0.1:{reserved.getsockname()[1]}"


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


async def echoes(client, subject="open.echo"):
    subscription = await client.subscribe(subject)
    await client.publish(subject, b"hello")
    return (await subscription.next_msg(10)).data == b"hello"


async def test_an_unreachable_server_is_one_line(join, closed_url):
    with pytest.raises(RemitError, match=f"^cannot reach NATS at {closed_url}: [a-z ]+$") as caught:
        await join(closed_url, user="ann", password="s3cret")
    assert caught.value.code == "unreachable"


async def test_the_first_connection_is_tried_once(join, closed_url, monkeypatch):
    tries, attempt = [], Client._connect_to_server
    monkeypatch.setattr(Client, "_connect_to_server", lambda *args: tries.append(args) or attempt(*args))
    with pytest.raises(RemitError, match="connection refused"):
        await join(closed_url)
    assert len(tries) == 1


async def test_a_port_that_speaks_something_else_is_unreachable(join):
    def greet(_, writer):
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as other:
        with pytest.raises(RemitError, match="cannot reach NATS"):
            await join(f"127.0.0.1:{other.sockets[0].getsockname()[1]}")


async def test_the_next_url_is_tried(join, closed_url, nats_server):
    assert await echoes(await join(f"{closed_url},{nats_server.url}"))


@pytest.mark.every_server
async def test_a_wrong_password_outranks_a_server_that_is_down(join, closed_url, guarded):
    with pytest.raises(RemitError) as caught:
        await join(f"{closed_url},{guarded.url}", user="ann", password="wrong")
    assert caught.value.code == "unauthorized" and "wrong" not in caught.value.message


async def test_a_token_signs_in(join, tmp_path):
    with NatsServer(tmp_path, extra_config="authorization { token: s3cret }") as server:
        assert await echoes(await join(server.url, token="s3cret"))


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
async def test_an_nkey_file_signs_in(join, tmp_path, ending):
    seed = nkeys.encode_seed(os.urandom(32), nkeys.PREFIX_BYTE_USER)
    (tmp_path / "seed").write_bytes(seed + ending.encode())
    users = f"authorization {{ users: [{{ nkey: {nkeys.from_seed(seed).public_key.decode()} }}] }}"
    with NatsServer(tmp_path, extra_config=users) as server:
        assert await echoes(await join(server.url, nkey=str(tmp_path / "seed")))


@pytest.mark.parametrize("setting", ["creds", "nkey", "ca", "cert"])
@pytest.mark.parametrize("content", [None, b"", base64.b64encode(bytes(range(60)))], ids=["absent", "empty", "other"])
async def test_an_unusable_credentials_file_is_named(join, tmp_path, setting, content):
    path = tmp_path / "mine"
    if content is not None:
        path.write_bytes(content)
    public = nkeys.from_seed(nkeys.encode_seed(os.urandom(32), nkeys.PREFIX_BYTE_USER)).public_key.decode()
    with (
        NatsServer(tmp_path, extra_config=f"authorization {{ users: [{{ nkey: {public} }}] }}") as server,
        pytest.raises(RemitError, match="mine") as caught,
    ):
        await join(server.url, **{setting: str(path)})
    assert caught.value.code == "bad_config"


@pytest.mark.every_server
async def test_what_permissions_refuse_is_forbidden_and_the_connection_lasts(join, guarded):
    client = await join(guarded.url, user="ann", password="right", inbox_prefix="_ann")
    with pytest.raises(RemitError, match="not allowed to use closed.Request"):
        await client.request("closed.Request", timeout=10)
    await client.subscribe("closed.news")
    await client.flush()
    assert await echoes(client)


async def test_a_refused_inbox_names_the_setting(join, guarded):
    client = await join(guarded.url, user="ann", password="right")
    for _ in range(2):
        with pytest.raises(RemitError, match="inbox_prefix"):
            await client.request("open.question", timeout=10)


@pytest.mark.every_server
async def test_subscriptions_outlast_any_number_of_failed_reconnects(join, nats_server, monkeypatch):
    monkeypatch.setattr(connection, "_RECONNECT_WAIT_SECONDS", 0.001)
    back = asyncio.Event()

    async def recovered():
        back.set()

    with capture_logs() as logs:
        client = await join(nats_server.url, on_reconnect=recovered)
        subscription = await client.subscribe("news")
        nats_server.kill()
        await until(lambda: client._server_pool and client._server_pool[0].reconnects > 70)  # nats-py stops at 60.
        nats_server.start()
        await asyncio.wait_for(back.wait(), 30)
    await client.publish("news", b"hello")
    assert (await subscription.next_msg(10)).data == b"hello"
    assert logs[-1]["event"] == "broker connection restored" and len(logs) < 6


async def test_a_brief_client_gives_up(join, nats_server, monkeypatch):
    monkeypatch.setattr(connection, "_RECONNECT_WAIT_SECONDS", 0.001)
    client = await join(nats_server.url, forever=False)
    nats_server.kill()
    await until(lambda: client.is_closed)
    with pytest.raises(errors.ConnectionClosedError):
        await client.publish("news")


async def test_a_silent_link_is_noticed_and_mended(join, nats_server, monkeypatch):
    monkeypatch.setattr(connection, "_PING_SECONDS", 0.2)
    client = await join(nats_server.url)
    nats_server.freeze()
    await until(lambda: not client.is_connected)
    nats_server.thaw()
    await until(lambda: client.is_connected)
    assert await echoes(client)


async def test_closing_does_not_wait_for_a_silent_link(join, nats_server):
    client = await join(nats_server.url)
    nats_server.freeze()
    client._transport.write(b"PUB big 1000000\r\n" + b"x" * 30_000_000)  # More than the socket takes.
    await asyncio.wait_for(client.close(), 30)
    assert client.is_closed


async def test_reconnecting_does_not_wait_for_unsent_bytes(join, nats_server):
    client = await join(nats_server.url)
    nats_server.freeze()
    client._transport.write(b"PUB big 1000000\r\n" + b"x" * 30_000_000)
    old = client._transport._io_writer.get_extra_info("socket")
    await client.force_reconnect()
    await until(lambda: old.fileno() == -1)


async def test_a_closed_client_opens_no_socket(join, nats_server):
    client = await join(nats_server.url)
    await client.close()
    with pytest.raises(asyncio.CancelledError):
        await client._connect_to_server(client._server_pool[0])


@pytest.mark.parametrize("fault", ["raises", "hangs up"])
async def test_a_failed_handshake_leads_to_another_attempt(join, nats_server, monkeypatch, fault):
    monkeypatch.setattr(connection, "_RECONNECT_WAIT_SECONDS", 0.001)
    client, handshake = await join(nats_server.url), Client._process_connect_init

    async def fail_once(self):
        monkeypatch.setattr(Client, "_process_connect_init", handshake)
        if fault == "raises":
            raise ValueError("not NATS")
        self._abort_socket()

    monkeypatch.setattr(Client, "_process_connect_init", fail_once)
    await client.force_reconnect()
    await until(lambda: client.is_connected)
    assert await echoes(client)


async def test_a_read_loop_that_dies_leads_to_a_reconnect(join, nats_server, monkeypatch):
    monkeypatch.setattr(connection, "_PING_SECONDS", 600)  # Or unanswered pings would lead to one too.
    client = await join(nats_server.url)
    await client.listen("news", lambda *_: 1 / 0)
    await client.publish("news")
    await until(lambda: client.reconnects == 1 and client.is_connected)
    assert await echoes(client)


async def test_subscriptions_on_a_closed_connection_raise_remits_errors(join, nats_server):
    client, heard = await join(nats_server.url), asyncio.Queue()
    subscription = await client.receive("news", heard.put)
    await client.publish("news", b"hello")
    assert (await asyncio.wait_for(heard.get(), 10)).data == b"hello"
    await client.flush_and_close()
    for attempt in (subscription.drain(), client.receive("news", heard.put), client.listen("news", print)):
        with pytest.raises(RemitError, match="is closed"):
            await attempt
    await subscription.unsubscribe()


CONNECT_TO_EACH = """
import asyncio, sys
from remit.broker.connection.connect import ServerAddress, connect

async def main():
    for url in sys.argv[1:]:
        client = await connect(ServerAddress.from_url(url), name="test", forever=False)
        print("aiohttp" in sys.modules)
        await client.close()

asyncio.run(main())
"""


async def test_aiohttp_is_loaded_only_for_a_websocket(tmp_path):
    with NatsServer(tmp_path, extra_config='websocket { listen: "127.0.0.1:-1", no_tls: true }') as server:
        ports = {each.laddr.port for each in psutil.Process(server.process.pid).net_connections() if not each.raddr}
        (port,) = ports - {server.port}
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-c", CONNECT_TO_EACH, server.url, f"ws://127.0.0.1:{port}", stdout=asyncio.subprocess.PIPE
        )
        assert (await child.communicate())[0].split() == [b"False", b"True"]


async def test_headers_count_towards_the_size_limit(join, nats_server):
    client = await join(nats_server.url)
    with pytest.raises(errors.MaxPayloadError):
        await client.publish("big", b"x" * (client.max_payload - 5), headers={"Name": "value"})
    assert await echoes(client) and client.stats["reconnects"] == 0


@pytest.mark.every_server
@pytest.mark.parametrize(
    ("subject", "headers"),
    [
        (b"in.a\x0cb", b"NATS/1.0\r\n\r\n"),
        (b"in.a", b"NATS/1.0"),
        (b"in.a", b"NATS/1.0\r\n\xff: \xfe\r\n\r\n"),
        (b"in.\xff", b"NATS/1.0\r\n\r\n"),
    ],
)
async def test_an_odd_message_arrives_and_breaks_nothing(join, nats_server, subject, headers):
    client = await join(nats_server.url)
    subscription = await client.subscribe("in.>")
    assert await echoes(client)
    with socket.create_connection(("127.0.0.1", nats_server.port)) as sender:
        sender.sendall(b'CONNECT {"headers": true, "verbose": false}\r\n')
        sender.sendall(b"HPUB %s %d %d\r\n%sbody\r\n" % (subject, len(headers), len(headers) + 4, headers))
        assert (await subscription.next_msg(10)).data == b"body"
    assert await echoes(client, "open.after") and client.stats["reconnects"] == 0


@pytest.mark.every_server
async def test_a_stored_message_cannot_pass_for_a_server_status(join, nats_server):
    stream = (await join(nats_server.url)).jetstream()
    await stream.add_stream(name="IN", subjects=["in"])
    await stream.publish("in", b"body", headers={"Status": "404"})
    subscription = await stream.pull_subscribe("in", "reader")
    assert [message.data for message in await subscription.fetch(1, timeout=10)] == [b"body"]
