"""Synadia's own Python client finds and prompts Remit's agents."""

import asyncio
import json
from contextlib import AsyncExitStack

import nats
import pytest
from support.model_server import call, say
from support.nats_server import NatsServer
from support.team import eventually
from synadia_ai.agents import Agents, Attachment, Envelope, ProtocolError, Query, ResponseChunk

TOOLS = '''
@tool(effect="read")
def copy(context: ToolContext) -> list[File]:
    """Copy the files."""
    block_until("go")
    return [File(f"copy-{file.name}", file.content) for file in context.files.values()]

@tool
def pay() -> str:
    """Pay."""
    record("paid")
    return "paid"
'''
AGENTS = {
    "clerk": 'synadia = true\ndescription = "Books things"\ntools = { copy = "auto", pay = "propose" }',
    "boss": "synadia = true",
    "hidden": "",
}


async def discover(connection):
    return {each.session_name: each for each in await Agents(nc=connection).discover(stall=0.3)}


async def text_of(stream):
    return "".join([each.text async for each in stream if isinstance(each, ResponseChunk)])


@pytest.mark.every_server
async def test_the_client_completes_a_mission_with_streaming_a_question_and_files(team):
    team.configure(AGENTS, TOOLS)
    ask = call(("ask", {"question": "Which year?"}))
    team.scripts["clerk"] = [call(("copy", {}), text="One moment."), ask, say("Booked for 2026.")]
    await team.here()
    found = await eventually(lambda: discover(team.nats))
    assert {name: (each.agent, each.owner) for name, each in found.items()} == dict.fromkeys(
        ("clerk", "boss"), ("remit", "me")
    )
    clerk = found["clerk"]
    assert (clerk.description, (await clerk.status()).instance_id) == ("Books things", clerk.instance_id)

    said, files, questions = "", [], []
    prompt = Envelope(prompt="Book it.", attachments=[Attachment.from_bytes("a.csv", b"1,2")], id="m", other="ignored")
    async for each in clerk.prompt(prompt):
        if isinstance(each, Query):
            questions.append(each.prompt)
            await each.reply(" " if len(questions) == 1 else "2026")
        elif isinstance(each, ResponseChunk):
            said += each.text
            files += each.attachments or ()
            if said == "One moment.":  # It comes while the mission runs.
                team.open_gate("go")
    assert said == "One moment.\n\nBooked for 2026."
    assert questions == ["Which year?", "Which year?\nRefused: the request is empty"]
    assert [(each.filename, each.to_bytes()) for each in files] == [("copy-a.csv", b"1,2")]
    assert team.results("clerk")[-1] == "2026"
    assert await text_of(clerk.prompt(prompt)) == (await team.completed())["result"]["text"]


async def test_an_approval_is_left_to_a_person_and_failures_are_errors_of_the_protocol(team):
    team.configure(AGENTS, TOOLS)
    team.scripts["clerk"] = [call(("pay", {})), say("Paid.")]
    await team.here()
    clerk = (await discover(team.nats))["clerk"]
    for id, verb, fields in (("m", "approve", {"proposal": "t1.p1"}), ("n", "cancel", {})):
        stream = clerk.prompt(Envelope(prompt="Pay.", id=id))
        assert [(await anext(stream)).status for _ in (1, 2)] == [
            "ack",
            f"mission {id} waits for a person to decide t1.p1",
        ]
        await team.request(verb, id=id, **fields)
        if verb == "approve":
            assert await text_of(stream) == "Paid."
    with pytest.raises(ProtocolError, match="mission n ended as canceled"):
        await text_of(stream)
    with pytest.raises(ProtocolError, match="404"):
        await text_of(clerk.prompt("Go.", subject="agents.prompt.remit.me.hidden"))
    for body in (b"", b'{"text": "Go."}', b"{", b"\xff", b'{"prompt": 1}', b'{"prompt": "a", "id": "a.b"}'):
        assert (await team.nats.request(clerk.prompt_subject, body)).headers["Nats-Service-Error-Code"] == "400"
    assert len((await team.request("list"))["missions"]) == 2


@pytest.mark.every_server
async def test_on_a_shared_server_each_caller_has_their_own_rights_and_hears_nothing_of_the_others(team, tmp_path):
    users = '[users.ann]\nagents = ["*"]\n[users.bob]\nagents = ["boss"]'
    team.configure(AGENTS, TOOLS, users)
    assert "users/agents/NAME.json" in (await team.remit("users", "nats", "--out", "nats"))[1]
    accounts = (team.folder / "nats/accounts.conf").read_text()
    async with AsyncExitStack() as stack:
        server = stack.enter_context(NatsServer(tmp_path / "shared", extra_config=accounts))

        async def login(file):
            options = json.loads((team.folder / "nats" / file).read_text())
            connection = await nats.connect(server.url, user=options["user"], password=options["password"])
            stack.push_async_callback(connection.close)
            return connection

        ann, bob = await login("users/agents/ann.json"), await login("users/agents/bob.json")
        overheard = await bob.subscribe(">")
        await bob.flush()
        env = {"NATS_URL": server.url, "NATS_CONTEXT": str(team.folder / "nats/service.json")}
        await asyncio.gather(team.serve(env), team.worker(env=env))
        team.scripts["clerk"] = [call(("ask", {"question": "SECRET?"})), call(("pay", {})), say("SECRET")]

        hers = await discover(ann)
        async for each in hers["clerk"].prompt("SECRET"):
            if isinstance(each, Query):
                await each.reply("SECRET")
        assert "no right to the tool pay" in team.results("clerk")[-1] and (await hers["boss"].status()).owner == "ann"
        await bob.flush()
        heard = [await overheard.next_msg() for _ in range(overheard.pending_msgs)]
        assert {each.subject for each in heard} == {"agents.hb.remit.bob.boss"}
        await overheard.unsubscribe()

        his = await discover(bob)
        assert [(name, each.owner) for name, each in his.items()] == [("boss", "bob")]
        assert await text_of(his["boss"].prompt("Go.")) == "Done."
        with pytest.raises(ProtocolError, match="404"):
            await text_of(his["boss"].prompt("Go.", subject="agents.prompt.remit.bob.clerk"))
        with pytest.raises(nats.errors.NoRespondersError):
            await bob.request(hers["clerk"].prompt_subject, b"Go.")
