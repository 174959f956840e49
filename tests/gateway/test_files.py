"""Files in and out over HTTP and NATS: whole, sealed, within the quota, and gone when they should be."""

import asyncio
import base64
import gzip
import hashlib
import os

import aiohttp
import pytest
from support.model_server import call, say
from support.team import eventually

from remit import Client, File, RemitError
from remit.actors.admin.erasure import erase_mission, erase_user
from remit.base.file_size import MAX_FILE_BYTES
from remit.broker import subjects
from remit.client.over_nats import NatsClient
from remit.events.ids import Actor, TaskId

MIB = 2**20
TOOLS = """
@tool(effect="read")
def mirror(context: ToolContext) -> list[File]:
    "Mirror."
    return [File(f"../é\\r\\n{name}.html", file.content[::-1], "text/html") for name, file in context.files.items()]
"""
USERS = """
[roles.staff]
agents = ["*"]
tools = ["*"]
storage_mib = 3
[users.me]
roles = ["staff"]
storage_mib = 1000
[users.ann]
roles = ["staff"]
"""


class Office:
    def __init__(self, team, runtime):
        self.team, self.runtime, self.streams = team, runtime, runtime.deployment.streams

    async def token(self, user):
        return await self.team.token(user)

    def nats(self, user="me"):
        return NatsClient(self.runtime.connection, user, "remote")

    async def staged(self):
        return await self.streams.subjects(subjects.UPLOADS, ">")

    async def is_clean(self):
        return not await self.staged()

    async def sizes(self, user="me", mission="*"):
        marks = await self.streams.subjects(subjects.METADATA, subjects.stored_file(user, mission, "*", "*"))
        return sorted(map(subjects.size_in, marks))


@pytest.fixture
async def office(team):
    team.configure({"a": 'tools.mirror = "auto"', "b": ""}, TOOLS, USERS)
    team.scripts |= {"a": [call(("mirror", {})), say("Done.")], "b": lambda _: say("Done.")}
    return Office(team, await team.here())


async def refused(code, cause, work):
    with pytest.raises(RemitError, match=cause) as raised:
        await work
    assert raised.value.code == code


async def test_both_clients_send_and_fetch_files_and_a_repeat_stores_nothing(team, office, tmp_path):
    content, path = b"SECRET" + os.urandom(2 * MIB), tmp_path / "Büro 1+1.pdf"
    path.write_bytes(content)
    token, mirrored = await office.token("me"), "../é\r\nBüro 1+1.pdf.html"
    async with Client(team.url, token) as http:
        more = {"file": File("empty", b""), "rows": [{"file": {"name": "inline.txt", "text": "x"}}]}
        await http.submit("a", "Go.", id="m", files=[path], inputs=more)
        await team.completed()
        (start,) = await team.events("task_started")
        assert start["content"]["inputs"] == {
            "file": {"file": "empty"},
            "rows": [{"file": "inline.txt"}],
            path.name: {"file": path.name},
        }
        assert start["content"]["files"][2]["media_type"] == "application/pdf"
        sizes = [0, 0, 1, 1, len(content), len(content)]
        assert (await office.sizes(), await office.staged()) == (sizes, [])

        for number, client in enumerate((http, office.nats())):
            again = await client.submit(agent="a", objective="Go.", id="m", inputs=more | {path.name: path})
            assert again["state"] == "completed"
            other = client.submit(agent="a", objective="Go.", id="m", inputs=more | {path.name: File(path.name, "x")})
            await refused("conflict", "other inputs", other)
            assert (await office.sizes(), await office.staged()) == (sizes, [])

            (folder := tmp_path / str(number)).mkdir()
            saved = await client.download("m", mirrored, folder)
            assert (saved.parent, saved.read_bytes()) == (folder, content[::-1])
            assert (await client.download("m", "empty", folder)).read_bytes() == b""
            await refused("cannot_write", "File exists", client.download("m", "inline.txt", saved))
            await refused("not_found", "no file", client.download("m", "nothing", folder))
            assert len(list(folder.iterdir())) == 2
            await refused("bad_file", "No such file", client.submit(agent="a", objective="Go.", files=[path, "gone"]))
            assert await office.is_clean()
        await refused("unknown_agent", "no agent", http.submit("nobody", "Go.", files=[File("a.txt", "x")]))
        assert await office.is_clean()

    await refused("not_found", "no mission", office.nats("ann").download("m", path.name, tmp_path / "x", owner="me"))
    late = await team.request("file", id="m", name=path.name, offset=2 * MIB)
    assert (base64.b64decode(late["data"]), late["sha256"]) == (content[2 * MIB :], hashlib.sha256(content).hexdigest())

    async with aiohttp.ClientSession(team.url) as web:
        query, bearer = {"id": "m", "name": mirrored}, {"Authorization": f"Bearer {token}"}
        assert (await web.get("/api/download", params=query)).status == 401
        async with web.get("/api/download", params=query, headers=bearer) as response:
            assert response.headers["Content-Disposition"].startswith('attachment; filename="%C3%A9__B')
            assert response.headers["X-Content-Type-Options"] == "nosniff"
            assert "sandbox" in response.headers["Content-Security-Policy"]


async def test_http_takes_a_file_as_clients_send_it_and_keeps_nothing_of_one_that_fails(team, office):
    token, text = await office.token("me"), b"SECRET;1\n" * 100_000

    async def unsized():
        yield text

    def form(*names):
        fields = aiohttp.FormData(quote_fields=False)
        for name in names:
            fields.add_field("file", text, filename=name, content_type="application/vnd.ms-excel")
        return fields

    async with aiohttp.ClientSession(team.url, headers={"Authorization": f"Bearer {token}"}) as web:
        for method, path, more in [
            ("PUT", "/api/uploads/é.csv", {"data": text}),
            ("POST", "/api/uploads?name=é.csv", {"data": unsized()}),
            ("POST", "/api/uploads/é.csv", {"data": gzip.compress(text), "headers": {"Content-Encoding": "gzip"}}),
            ("POST", "/api/uploads", {"data": form("é.csv")}),
        ]:
            reply = await (await web.request(method, path, **more)).json()
            whole = {"name": "é.csv", "media_type": "text/csv", "size": len(text), "next": None}
            assert reply == whole | {"upload": reply["upload"], "sha256": hashlib.sha256(text).hexdigest()}
            async for stored in office.streams.scan(subjects.UPLOADS, ">"):
                assert b"SECRET" not in stored.data and b".csv" not in stored.data
            assert (await team.submit("b", inputs={"file": reply}))["state"] != "rejected"
        assert await office.sizes() == [len(text)]

        for more, cause in [({"data": text}, "needs a 'name'"), ({"data": form("a", "b")}, "one file")]:
            assert cause in (await (await web.post("/api/uploads", **more)).json())["error"]["message"]
        broken = {"data": b"--x\r\nnonsense", "headers": {"Content-Type": "multipart/form-data; boundary=x"}}
        assert (await web.post("/api/uploads", **broken)).status == 400
        assert await office.is_clean()

    async def begin(size):
        reader, writer = await asyncio.open_connection(*team.url.removeprefix("http://").split(":"))
        head = (
            f"PUT /api/uploads/a HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\nContent-Length: {size}\r\n\r\n"
        )
        writer.write(head.encode())
        return reader, writer

    reader, writer = await begin(MAX_FILE_BYTES + 1)
    answer = await reader.readuntil(b"}}")
    assert b" 413 " in answer and b"100 MiB" in answer
    writer.close()

    async def has_a_piece():
        return any(".piece." in subject for subject in await office.staged())

    reader, writer = await begin(2 * MIB)
    writer.write(bytes(MIB))
    await eventually(has_a_piece)
    writer.close()
    await eventually(office.is_clean)


async def test_pieces_over_nats_are_checked_and_an_upload_serves_one_mission(team, office):
    content = os.urandom(5000)

    async def send(at, piece, id="u", user="me"):
        data = base64.encodebytes(piece).decode()
        reply = await team.request("upload", user, id=id, name="a.bin", size=len(content), at=at, data=data)
        return reply["error"]["message"] if "error" in reply else reply["next"]

    async def submit(id, user="me", **more):
        inputs = {"scan": {"file": {"upload": "u", **more}}}
        mission = await team.request("submit", user, agent="b", objective="Go.", id=id, inputs=inputs)
        return mission["error"] and mission["error"]["message"]

    assert "no upload" in await send(2000, content[2000:])
    assert "at least 1024" in await send(0, content[:10])
    assert await office.is_clean()
    assert [await send(0, content[:2000]) for _ in range(2)] == [2000, 2000]
    assert "has 2000 bytes" in await send(4000, content[4000:])
    assert "stated size" in await send(2000, content)
    assert [await send(2000, content[2000:4000]) for _ in range(2)] == [4000, 4000]
    assert "another piece" in await send(2000, bytes(2000))
    assert "lacks its last piece" in await submit("early")
    assert [await send(4000, content[4000:]) for _ in range(2)] == [None, None]
    assert "no upload" in await submit("hers", "ann")
    assert "another size or hash" in await submit("altered", sha256="0" * 64)
    schedule = await team.request(
        "schedule_add", id="s", agent="b", objective="Go.", subject="s", inputs={"file": {"upload": "u"}}
    )
    assert "serves one mission" in schedule["error"]["message"]

    assert await asyncio.gather(*(submit("m", name="b.bin") for _ in range(3))) == [None] * 3
    assert await submit("m", name="b.bin") is None
    assert (await team.document("file", id="m", name="b.bin"), await office.sizes()) == (content, [5000])
    assert "no upload" in await submit("second")

    assert await send(0, content) is None
    assert sum(each is None for each in await asyncio.gather(*(submit(f"n{n}") for n in range(4)))) == 1

    assert await send(0, content) is None
    await team.publish("b", {"id": "p", "objective": "Go.", "inputs": {"file": {"upload": "u"}}}, "me")
    await team.completed("p")
    assert await team.document("file", id="p", name="a.bin") == content
    assert await office.is_clean()

    info = await team.nats.jetstream().stream_info(subjects.UPLOADS)
    assert info.config.max_age == 3600


async def test_the_quota_holds_across_processes_counts_artifacts_and_is_freed_by_erasure(team, office):
    await team.here(worker=False)
    ann, file = office.nats("ann"), File("a.bin", bytes(MIB))
    outcomes = await asyncio.gather(*(ann.upload_file(file) for _ in range(6)), return_exceptions=True)
    kept = [each for each in outcomes if isinstance(each, dict)]
    assert len(kept) == 3
    assert all("storage_mib is 3" in each.message for each in outcomes if each not in kept)
    inline = {"file": {"name": "a", "text": "x"}}
    assert (await ann.submit(agent="b", objective="Go.", inputs=inline))["error"]["code"] == "too_large"

    await ann.upload_cancel(id=kept[0]["upload"])
    await ann.submit(agent="a", objective="Go.", id="m", inputs={"file": kept[1]})
    await team.completed("m", "ann")
    await refused("too_large", "2,097,152 bytes in missions and 1,048,576 in uploads", ann.upload_file(File("b", "x")))

    deployment, actor = office.runtime.deployment, Actor("user", "ann")
    await erase_mission(deployment, TaskId("ann", "m"), actor, wait=False)
    await ann.upload_file(File("a.bin", bytes(2 * MIB)))
    await erase_user(deployment, "ann", actor, wait=False)
    assert await office.is_clean()
    assert not await office.streams.subjects(subjects.QUOTAS, subjects.quota("storage.ann"))

    assert await deployment.keys.settle_user("ann", None)
    await refused("forbidden", "zero-knowledge", ann.upload_file(file))
    assert await office.is_clean()


@pytest.mark.usefixtures("quick_erasure")
async def test_a_fork_needs_room_for_its_copies_and_keeps_none_if_it_fails(team, office):
    ann, files = office.nats("ann"), [File("a.bin", bytes(MIB)), File("b.bin", b"\0b")]
    await ann.submit(agent="b", objective="Go.", id="m", files=files)
    await team.completed("m", "ann")
    await ann.fork(id="m", at=0, new_id="first")
    await refused("too_large", "storage_mib is 3", ann.fork(id="m", at=0, new_id="second"))
    assert await office.sizes("ann") == [2, 2, MIB, MIB]

    await team.completed("first", "ann")
    await ann.erase(id="first")
    (start,) = await team.events("task_started", "m", "ann")
    await office.runtime.deployment.blobs.delete(TaskId("ann", "m"), start["content"]["files"][1]["blob"])
    assert "error" in await team.request("fork", "ann", id="m", at=0, new_id="third")
    assert await office.sizes("ann") == [MIB]
