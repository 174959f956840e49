import asyncio
import json

import pytest
from msgspec.structs import replace
from support.model_server import say
from support.team import eventually

from remit.actors.schedules import decisions, edits
from remit.actors.schedules import records as r
from remit.base.errors import RemitError

OLD = r.ScheduleDefinition("a", "Go.", r.Every(10, 1010), "UTC", "allow", "all", 1000, 0, "d")


@pytest.mark.parametrize("ticked", [1000, 1010, 1025, 1030, 1034])
@pytest.mark.parametrize("now", [1030, 1030.5, 1034.5])
def test_times_up_to_an_edit_are_the_old_ones_and_later_ones_the_new(ticked, now):
    """However far the alarm has got, even by a clock that is ahead."""
    new = replace(OLD, trigger=r.Every(5, 1000))
    state = edits.edit(OLD, new, decisions.tick(OLD, decisions.initial(OLD), ticked), "e", now)
    assert [run.at for run in decisions.tick(new, state, 1045).queue] == [1010, 1020, 1030, 1035, 1040, 1045]


def test_an_edit_keeps_a_pause_and_loses_no_catching_up():
    new, paused = replace(OLD, trigger=r.Every(100, 1100)), decisions.pause(decisions.initial(OLD))
    state = edits.edit(OLD, new, paused, "e", 1035)
    assert (state.paused, state.due, state.queue) == ("owner", 1100, ())
    assert [(each.reason, each.count) for each in state.history] == [("paused", 3)]
    assert edits.edit(OLD, new, paused, "e", 10**8).due == 10**8 + 100
    with pytest.raises(RemitError, match="times that it missed"):
        edits.edit(OLD, new, decisions.initial(OLD), "e", 10**8)


def test_a_change_shows_where_long_texts_differ():
    old, new = (replace(OLD, objective=f"{'x' * 5000} {word} {'y' * 5000}") for word in ("tea", "rum"))
    (field,) = edits.edit(old, new, decisions.initial(old), "e", 1001).changes[0].fields
    assert ("tea" in field.before, "rum" in field.after, len(field.after)) == (True, True, 202)


async def test_an_edited_schedule_keeps_its_runs_and_follows_its_new_definition(team):
    team.configure({"a": "", "b": ""})
    runtime = await team.here()
    team.scripts["a"] = team.scripts["b"] = lambda _: say("Done.")

    def edit(**fields):
        return team.request("schedule_edit", id="s", **fields)

    async def runs(count):
        async def over():
            history = (await team.request("schedule_get", id="s"))["history"]
            return [each["outcome"] for each in history] == ["completed"] * count and history

        return await eventually(over)

    added = await team.request(
        "schedule_add", id="s", agent="a", objective="Go.", every="1h", title="T", inputs={"n": 1}
    )
    await team.request("schedule_run", id="s")
    first = await runs(1)
    await asyncio.gather(*(edit(objective="Stop.", every="60m", key="k") for _ in range(3)), edit(title="", agent="B"))
    now = await edit(objective="Wait.")
    assert (now["next"], now["history"], now["inputs"], now["agent"]) == (added["next"], first, {"n": 1}, "b")
    assert (now["title"], len(now["changes"])) == ("", 3)
    assert now["changes"][0]["fields"] == [{"field": "objective", "before": "Stop.", "after": "Wait."}]
    assert await edit(objective="Stop.", every="60m", key="k") == now == await edit()
    refusals = {
        "another request": {"objective": "Else.", "key": "k"},
        "blank": {"objective": " "},
        "write it like": {"daily": "teatime"},
        "exactly one": {"daily": "9am", "webhook": True},
        "no agent": {"agent": "c"},
        "follow itself": {"after_schedule": "s"},
        "no schedule": {"after_schedule": "t"},
        "'states' go with": {"states": ["failed"]},
        "at most": {"objective": "x" * 70_000},
    }
    for words, fields in refusals.items():
        assert words in (await edit(**fields))["error"]["message"]
    assert await team.request("schedule_get", id="s") == now

    assert (await edit(subject="mail"))["overlap"] == "queue"
    await runtime.deployment.streams.announce("remit.trigger.me.mail", b"Hello")
    await runs(2)
    assert "Wait." in str(team.requests("b")[0])
    await edit(after_agent="a")
    await team.submit("a")
    await runs(3)
    await edit(at="in 1 second")
    await runs(4)
    assert "secret" in await edit(webhook=True)
    assert "secret" not in await edit(webhook=True, title="Hook")

    options = (
        "--weekly",
        "mon,thu 18:30",
        "--zone",
        "Asia/Tokyo",
        "--input",
        "m=2",
        "--steps",
        "3",
        "--clear",
        "title",
    )
    status, out, errors = await team.remit("schedule", "edit", "s", *options, "--json")
    assert status == 0, errors
    shown = json.loads(out)
    assert (shown["when"], shown["inputs"]) == ("At 18:30 on Monday and Thursday", {"n": 1, "m": 2})
    assert (shown["title"], shown["limits"], shown["next"][0][10:]) == ("", {"steps": 3}, "T18:30:00+09:00")
    assert "Asia/Tokyo" in (await team.remit("schedule", "show", "s"))[1].partition("CHANGED")[2]
