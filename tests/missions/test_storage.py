import asyncio
import base64
import json

import pytest
from support.answers import answer_open
from support.model_server import call, say
from support.team import eventually

from remit.actors.composition import build_mission_service
from remit.base.errors import DamagedError
from remit.broker import subjects
from remit.events.ids import TaskId

pytestmark = pytest.mark.every_server

TOOLS = '''
@tool(effect="read")
async def fetch(size: int) -> str:
    """Returns that many characters."""
    return "r" * size

@tool
def file_away(text: str) -> list:
    """Files a text."""
    return ["RESULT-" + "SECRET", File("FILENAME-" + "SECRET", "FILE-" + "SECRET " * 100_000)]

@tool
def fault() -> None:
    """Fails."""
    raise ValueError("ERROR-" + "SECRET")
'''


def address(runtime, mission):
    shard = runtime.deployment.journal.shard_of(TaskId("me", mission))
    return subjects.log_stream(shard), subjects.log(shard, TaskId("me", mission))


async def stored(runtime, mission):
    return [message async for message in runtime.deployment.streams.scan(*address(runtime, mission))]


async def test_storage_grows_with_the_turns_and_a_commit_does_not(team):
    def respond(request):
        turns = int(request["messages"][1]["content"])
        return say("Done.") if len(request["messages"]) > 2 * turns else call(("fetch", {"size": 5000}))

    team.configure(
        {"clerk": "tools = { fetch = 'auto' }"}, TOOLS, "[limits]\nsteps = 300\ntokens = 1_000_000", lease=10
    )
    team.scripts["clerk"] = respond
    runtime, sizes = await team.here(), {}
    for turns in ("100", "200"):
        await team.submit("clerk", turns, turns)
        await team.completed(turns, seconds=90)
        sizes[turns] = [len(message.data) for message in await stored(runtime, turns)]
    assert len(sizes["200"]) == 2 * 200 + 3
    assert 1.95 < sum(sizes["200"]) / sum(sizes["100"]) < 2.05
    assert abs(sizes["200"][-2] - sizes["200"][3]) < 50


async def test_results_too_large_for_a_message_are_stored_and_the_model_gets_an_excerpt(team):
    tools = "tools = { fetch = 'auto' }"
    team.configure(
        {"clerk": tools, "reader": f"{tools}\nresult_chars = 2_000_000"}, TOOLS, "[limits]\ntokens = 900_000"
    )
    sizes = (5_000_000, 1_048_000)
    team.scripts["clerk"] = [call(*(("fetch", {"size": size}) for size in sizes)), say("Done.")]
    team.scripts["reader"] = [call(("fetch", {"size": sizes[1]})), say("Done.")]
    runtime = await team.here()
    await team.submit("clerk")
    await team.completed()
    for number, (size, seen) in enumerate(zip(sizes, team.results("clerk"), strict=True), 1):
        excerpt, size_note, advice = seen.split("\n")
        assert excerpt == "r" * 16_000
        assert size_note == f"[Excerpt: the first 16000 of {size} characters. The whole result is stored.]"
        assert f'read_file with name="m/t1.1.{number}.txt" and start=16000' in advice
        assert (await build_mission_service(runtime).artifact("me", "m", f"t1.1.{number}.txt"))[1] == b"r" * size

    await team.submit("reader", id="whole")
    await team.completed("whole")
    assert (await build_mission_service(runtime).step(TaskId("me", "whole"), 2))["prompt"]["messages"][-1][
        "text"
    ] == "r" * sizes[1]
    assert runtime.connection.stats["reconnects"] == 0


@pytest.mark.parametrize("forgery", ["plaintext", "foreign", "earlier", "edited", "missing"])
async def test_a_replaced_commit_stops_its_mission_and_no_other(team, forgery):
    team.configure({"clerk": "tools = { fetch = 'auto', fault = 'propose' }"}, TOOLS)
    team.scripts["clerk"] = [call(("fetch", {"size": 1})), call(("fault", {})), say("Done.")]
    runtime = await team.here(worker=False)
    worker = await team.worker()
    for id in ("m", "other"):
        await team.submit("clerk", id=id)
        await team.waiting(id)
    await worker.stop()
    await team.request("approve", id="m", proposal="t1.p1")

    commits = [message.data for message in await stored(runtime, "m")]
    commits[2] = {
        "plaintext": b'{"type": "call_finished", "text": "paid"}',
        "foreign": (await stored(runtime, "other"))[2].data,
        "earlier": commits[1],
        "edited": commits[2].replace(b'"output_tokens":5', b'"output_tokens":1'),
        "missing": None,
    }[forgery]
    stream, subject = address(runtime, "m")
    await runtime.deployment.streams.manage(f"STREAM.PURGE.{stream}", {"filter": subject})
    for data in filter(None, commits):
        await runtime.deployment.streams.store(subject, data)

    with pytest.raises(DamagedError, match="task t1 is damaged at position 3"):
        await runtime.deployment.journal.read(TaskId("me", "m"), None)
    await team.worker()
    await team.request("approve", id="other", proposal="t1.p1")
    await team.completed("other")
    (notice,) = await eventually(lambda: runtime.deployment.journal.read(TaskId("me", "m", "notices"), None))
    assert notice.events[0].position == 3
    assert (await team.ended())["error"]["code"] == "damaged"
    status, output, _ = await team.remit("verify")
    assert (status, "position 3" in output) == (3, True)


async def test_no_content_rests_in_any_stream_view_or_log(team):
    team.configure(
        {"a": "delegates = { b = 'auto' }", "b": "tools = { file_away = 'propose', fault = 'auto' }"},
        TOOLS,
    )
    delegation = {"agent": "b", "objective": "CHILD-SECRET", "context": "WHY-SECRET", "inputs": {"k": "INPUT-SECRET"}}
    calls = [("file_away", {"text": "ARGUMENT-SECRET"}), ("fault", {}), ("NAME-SECRET", {})]
    team.scripts = {
        "a": [call(("delegate", delegation)), say("ANSWER-SECRET")],
        "b": [call(*calls, text="RATIONALE-SECRET"), call(("ask", {"question": "QUESTION-SECRET"})), say("SECRET")],
    }
    debug = {"REMIT_LOG_LEVEL": "debug"}
    processes = [await team.serve(debug), await team.worker(env=debug)]
    await team.submit("a", "OBJECTIVE-SECRET", title="TITLE-SECRET")
    await team.waiting()
    await team.request("approve", id="m", proposal="t1-1.p1", feedback="FEEDBACK-SECRET")
    await team.until(lambda mission: mission["questions"])
    await answer_open(team, "REPLY-SECRET")
    await team.completed()
    before = [await team.request("get", id="m"), await team.events()]
    assert json.dumps(before).count("SECRET") > 15

    status, _, errors = await team.remit("rebuild", env=team.environment("serve-0"))
    assert status == 0, errors
    assert [await team.request("get", id="m"), await team.events()] == before

    for process in processes:
        await process.kill()
    team.server.stop()
    files = [file for folder in (team.server.store, team.folder) for file in folder.rglob("*") if file.is_file()]
    files = [file for file in files if file.suffix not in (".py", ".pyc")]
    assert {".blk", ".log"} < {file.suffix for file in files}
    # Base64 spells a text in one of three ways, depending on where it starts.
    spellings = [b"SECRET", *(base64.b64encode(b"--SECRET"[shift : shift + 6]) for shift in range(3))]
    assert [file for file in files if any(spelling in file.read_bytes() for spelling in spellings)] == []


async def test_the_children_of_a_damaged_root_are_stopped(team):
    team.configure({"a": "delegates = { b = 'auto' }", "b": ""})
    team.scripts = {"a": [call(("delegate", {"agent": "b", "objective": "Go."}))], "b": lambda _: asyncio.sleep(100)}
    await team.worker()
    runtime = await team.here(worker=False)
    await team.submit("a")
    await eventually(lambda: team.requests("b"))
    second = (await stored(runtime, "m"))[1]
    await runtime.deployment.streams.manage(f"STREAM.MSG.DELETE.{address(runtime, 'm')[0]}", {"seq": second.seq})
    await team.request("cancel", id="m")
    await eventually(lambda: team.model.hangups)
