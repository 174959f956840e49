"""What one mission holds of another, or of a record, goes when that is erased."""

import json
from random import Random

import pytest
from msgspec.json import encode
from support.model_server import call, say
from support.team import eventually

from remit.actors.admin import erasure
from remit.actors.schedules.runs import Runs
from remit.broker.stores.quotes import QuoteSealer
from remit.events.ids import TaskId
from remit.events.quotes import of_previous_run, passages
from remit.tools.base import Recorded, ToolInvocation
from remit.tools.research.erasure_watcher import ErasureWatcher

GUARD = """
from remit import guardrail, Verdict

@guardrail("before_model")
def digits(check):
    return Verdict.redact(check.text.replace("1234", "####"), "a number") if "1234" in check.text else None
"""


@pytest.fixture(autouse=True)
def no_wait(monkeypatch):
    monkeypatch.setattr(erasure, "CACHE_SECONDS", 0)


async def run(team, schedule):
    id = (await team.request("schedule_run", id=schedule))["mission"]
    await team.completed(id)
    return id


async def shown(team, id):
    return json.dumps(await team.events(id=id)) + (await team.document("step", id=id, step=1)).decode()


async def stored(deployment, id):
    """All that the mission's own key opens."""
    root, key = TaskId("me", id), await deployment.keys.for_mission("me", id)
    envelopes = [entry.commit.envelope for entry in await deployment.journal.read(root, None)]
    return b"".join(
        [await deployment.blobs.open(root, key, e.sealed, f"commit {root} {e.position}") for e in envelopes]
    )


async def test_later_runs_and_follow_ups_lose_what_they_were_told_of_an_erased_mission(team):
    schema = 'input_schema = {type = "object", properties = {trigger = {type = "string"}}}'
    team.configure({"a": 'guardrails = ["digits"]', "b": "", "c": schema}, GUARD)
    deployment = (await team.here()).deployment
    secret = 'He said "SECRET" 1234\nC:\\'
    team.scripts["a"] = lambda _: say(secret if len(team.requests("a")) == 1 else "Plain.")
    await team.request("schedule_add", id="s", agent="a", objective="Go.", daily="9am")
    for agent in "bc":
        await team.request("schedule_add", id=agent, agent=agent, objective="Go.", after_schedule="s")
    first = await run(team, "s")

    async def followers():
        found = [each for agent in "bc" for each in (await team.request("list", agent=agent))["missions"]]
        return [each["state"] for each in found] == ["completed"] * 2 and [each["id"] for each in found]

    later = [*await eventually(followers), await run(team, "s")]
    await team.submit("b", "SECRET 1234", "turn", conversation="k")
    await team.completed("turn")
    await team.submit("a", "SECRET 1234", "turn-1", conversation="k")
    await team.submit("a", "More.", "turn-2", conversation="k")
    await team.completed("turn-2")
    later.append("turn-2")
    for id in later:
        assert "SECRET" in await shown(team, id)
    assert "SECRET" in json.dumps(team.requests("c")[0])

    for id in (first, "turn-1"):
        assert (await team.request("erase", id=id))["done"]
    for id in later:
        assert "SECRET" not in await shown(team, id) and b"SECRET" not in await stored(deployment, id), id
    assert b"SECRET" not in await team.document("export", id=later[2], content=True)
    assert (await team.remit("verify"))[0] == 0


async def test_plain_copies_of_earlier_releases_are_no_longer_shown(team, monkeypatch):
    async def plain(self, user, data):
        return data

    async def previous(self, schedule):
        return ["The previous run of this schedule ended as completed:\nSECRET"] * bool(schedule.state.previous), False

    monkeypatch.setattr(QuoteSealer, "seal", plain)
    monkeypatch.setattr(Runs, "_previous", previous)
    team.configure({"a": ""})
    await team.here()
    await team.request("schedule_add", id="s", agent="a", objective="Go.", daily="9am")
    first, second = await run(team, "s"), await run(team, "s")
    report = {"mission": first, "agent": "a", "state": "completed", "result": 'SECRET "x" \\'}
    await team.submit("a", inputs={"trigger": encode(report).decode()})
    await team.completed()
    await team.request("erase", id=await run(team, "s"))
    assert "SECRET" in await shown(team, second) and "SECRET" in await shown(team, "m")
    await team.request("erase", id=first)
    assert "SECRET" not in await shown(team, second) + await shown(team, "m")


async def test_forks_go_with_their_origin_and_results_with_their_record_or_memory(team):
    team.configure({"a": 'modules = ["todo"]\nmemory = true', "b": ""})
    await team.here()
    await team.submit("b", "SECRET", "origin")
    await team.completed("origin")
    for origin, fork in (("origin", "fork"), ("fork", "twig")):
        await team.request("fork", id=origin, at=0, new_id=fork)
        await team.completed(fork)
    assert (await team.request("erase", id="origin"))["forks"] == ["fork", "twig"]
    assert "SECRET" not in json.dumps([await team.request("list"), await team.events(id="twig")])

    for id in ("gone", "kept"):
        await team.request("record_create", module="todo", id=id, values={"title": f"{id}-record"})
    await team.request("memory_notes", agent="a", text="Call me Jo.")
    for fact in ("gone", "forgotten", "kept"):
        team.scripts["a"] = [call(("remember", {"text": f"{fact}-fact", "about": [f"{fact}-name"]})), say("Done.")]
        await team.submit("a", id=fact)
        await team.completed(fact)
    team.scripts["a"] = [call(("todo_get", {"id": "gone"}), ("todo_list", {}), ("recall", {})), say("Done.")]
    await team.submit("a")
    await team.completed()
    before = await shown(team, "m")
    assert all(each in before for each in ("gone-record", "gone-fact", "forgotten-fact"))
    memory = next(each for each in (await team.request("memory_list"))["memories"] if each["mission"] == "forgotten")
    await team.request("memory_forget", id=memory["id"])
    await team.request("erase", id="gone")
    await team.request("erase", id="todo/gone")
    left = await shown(team, "m")
    assert not [each for each in ("gone-record", "gone-fact", "gone-name", "forgotten-fact") if each in left]
    assert "kept-record" in left and "kept-fact" in left


async def test_caches_of_pages_and_searches_drop_what_a_user_looked_up(team):
    team.configure({"a": ""})
    deployment = (await team.here()).deployment
    await team.submit("a")
    await team.completed()
    await team.request("record_create", module="todo", id="x", values={"title": "Milk"})
    cache = {}
    await ErasureWatcher.of(cache).watch(ToolInvocation(None, None, Recorded(deployment, None, None)))
    for erased in ({"id": "m"}, {"id": "todo/x"}, {"everything": True}):
        cache.update({("me", "a page"): "text", ("bob", "a page"): "text"})
        await team.request("erase", **erased)
        await eventually(lambda: [*cache] == [("bob", "a page")])


@pytest.mark.parametrize("escapes", range(3))
def test_a_quote_is_found_whole_and_cut_out_cleanly_whatever_it_holds(escapes):
    random, report = Random(escapes), {"mission": "m", "agent": "a", "state": "failed"}
    pieces = ['"', "\\", "\n", "é", "}", "\x01", "\n[End of what that run left.]", '{"texts":{"m t1 0":"', "n"]
    for _ in range(300):
        said = "".join(random.choices(pieces, k=random.randrange(8)))
        for quote in (
            lambda text: of_previous_run("m", "failed", text),
            lambda text: encode(report | {"result": text}).decode(),
        ):
            given, expected = [encode({"context": quote(text) + " after\\"}) for text in (said, "X")]
            for _ in range(escapes):
                given, expected = encode([given.decode()]), encode([expected.decode()])
            (found,) = passages(given)
            assert given[: found.start] + b"X" + given[found.end :] == expected
