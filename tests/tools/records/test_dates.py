import json
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from support.model_server import call, say

from remit.base.errors import RemitError
from remit.broker.stores.records import Author
from remit.config.loading import load_settings
from remit.events.ids import Actor, RecordId
from remit.tools.records.decorator import module, module_of
from remit.tools.records.shipped import SHIPPED

TOKYO = ZoneInfo("Asia/Tokyo")
NOW = datetime(2026, 12, 30, 1, tzinfo=TOKYO)  # A Wednesday, and still Tuesday in UTC.
CALENDAR = SHIPPED["calendar"]
USERS = '[users.me]\nagents = ["*"]\ntools = ["*"]\nscopes = ["*"]\ntime_zone = "{}"\n[users.ann]\nscopes = ["*"]\n'


@pytest.mark.parametrize(
    ("meant", "spellings"),
    [
        ("2026-12-31T09:00", ["tomorrow 9am", "\ufeff 9 A.M.  Tomorrow", "thu at 09.00", "2026-12-31T00:00Z"]),
        ("2026-12-31T12:00", ["tomorrow noon", "12 noon tomorrow", "31 Dec 2026 3:00 GMT", "in 35 hours"]),
        ("2027-01-01T15:00", ["friday 3pm", "3pm on Friday", "Fri, 01 Jan 2027 01:00 -0500"]),
        (
            "2027-01-05T15:00",
            ["5 Jan 3pm", "Jan 5th at 15", "Tuesday 5 January 2027 - 15:00", "2027-01-05T01:00-05:00"],
        ),
        ("2026-12-25T00:00", ["last friday", "25.12.2026"]),
    ],
)
def test_a_time_is_read_in_the_users_zone(meant, spellings):
    found = [CALENDAR.shown(CALENDAR.checked({"start": each}, NOW), TOKYO)["start"] for each in spellings]
    assert found == [f"{meant}:00+09:00"] * len(spellings)


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("calendar", {"start": "4 March 2027 14:00-15:00"}, "span of time"),
        ("calendar", {"start": "2027-03-04 09:00-10:00"}, "span of time"),
        ("calendar", {"start": "2027-03-04T14:00-15:00"}, "span of time"),
        ("calendar", {"start": "4 March 2027 2-3pm"}, "span of time"),
        ("calendar", {"start": "tomorrow 14.00 \u2013 15.00"}, "span of time"),
        ("calendar", {"start": "4-5 March 2027"}, "not a time"),
        ("calendar", {"start": "Monday 4 March 2027"}, "2027-03-04 is a Thursday"),
        ("todo", {"due": "Fri 5 Jan"}, "2027-01-05 is a Tuesday"),
        ("todo", {"due": "28 Dec"}, "needs a year"),
        ("contacts", {"birthday": "5 Jan"}, "needs a year"),
        ("calendar", {"start": "3pm"}, "needs a day"),
        ("calendar", {"start": "0001-01-01"}, "not a time"),
        ("calendar", {"end": "2027-03-04 09:00", "start": "2027-03-04 10:00"}, "end .* is before start"),
        ("calendar", {"start": "2027-03-04T10:00Z", "end": "2027-03-04 11:00"}, "end .* is before start"),
        ("calendar", {"title": "  "}, "title: it is blank"),
        ("contacts", {"name": "\u200b\u00a0\n"}, "name: it is blank"),
    ],
)
def test_a_wrong_value_is_refused_with_its_cause(name, values, cause):
    with pytest.raises(RemitError, match=cause):
        SHIPPED[name].checked(values, NOW)


def test_an_end_follows_its_start_in_any_module():
    assert CALENDAR.checked({"end": "4pm", "start": "friday 8am"}, NOW)["end"] == "2027-01-01T07:00:00Z"

    @module
    class Trips:
        start_date: date
        end_date: date

    with pytest.raises(RemitError, match=r"end_date \(2026-12-30\) is before start_date \(2026-12-31\)"):
        module_of(Trips).checked({"start_date": "tomorrow", "end_date": "today"}, NOW)


def test_when_the_clocks_change():
    now = datetime(2027, 10, 30, 12, tzinfo=ZoneInfo("Europe/Berlin"))
    for typed in ("tomorrow 2:30", "2027-03-28T02:30"):
        with pytest.raises(RemitError, match="twice or never in Europe/Berlin"):
            CALENDAR.checked({"start": typed}, now)
    assert CALENDAR.checked({"start": "tomorrow 9am"}, now) == {"start": "2027-10-31T08:00:00Z"}
    both = CALENDAR.checked({"start": "2027-10-31T02:45+02:00", "end": "2027-10-31T02:15+01:00"}, now)
    assert both == {"start": "2027-10-31T00:45:00Z", "end": "2027-10-31T01:15:00Z"}
    no_midnight = CALENDAR.checked({"start": "2027-09-05"}, now.astimezone(ZoneInfo("America/Santiago")))
    assert no_midnight == {"start": "2027-09-05T04:00:00Z"}


async def test_people_agents_and_commands_share_the_users_zone(team):
    with pytest.raises(RemitError, match=r"time_zone.*did you mean 'Asia/Tokyo'"):
        load_settings(team.configure({"a": ""}, extra=USERS.format("Tokyo")))
    team.configure({"a": 'modules = ["calendar"]'}, extra=USERS.format("asia/tokyo"))
    deployment = (await team.here()).deployment

    days = {datetime.now(TOKYO).date() + timedelta(days=1)}
    new = ("calendar_create", {"title": "Tea", "start": "tomorrow 9am"})
    team.scripts["a"] = [call(new), call(("calendar_list", {})), say("Done.")]
    await team.submit("a")
    (proposal,) = (await team.waiting())["proposals"]
    days.add(datetime.now(TOKYO).date() + timedelta(days=1))
    assert (start := proposal["arguments"]["start"]) in [f"{day}T09:00:00+09:00" for day in days]
    await team.request("approve", id="m", proposal=proposal["id"])
    created = datetime.fromisoformat((await team.completed())["created"])
    assert json.loads(team.results("a")[-1])["records"][0]["start"] == start

    # Earlier releases stored a time without an offset as it was written.
    old = {"title": "Old", "start": "2020-03-04T08:00:00"}
    await deployment.records.write(RecordId("me", "calendar", "old"), "e", Author(Actor("user", "me")), lambda _: old)
    values = {"title": "New", "start": "4 March 2020 8:30", "end": "9:30"}
    await team.request("record_create", module="calendar", id="new", values=values)
    span = {"since": {"start": "2020-03-04"}, "until": {"start": "2020-03-04 9:00"}}
    found = (await team.request("record_list", module="calendar", sort="start", **span))["records"]
    assert [each["values"]["start"] for each in found] == ["2020-03-04T08:00:00+09:00", "2020-03-04T08:30:00+09:00"]
    for id, change in [("new", {"start": "2020-03-04 10:00"}), ("old", {"end": "2020-03-04 7:59"})]:
        refused = await team.request("record_update", record=f"calendar/{id}", values=change)
        assert "is before start" in refused["error"]["message"]

    local = created.astimezone(TOKYO)
    assert (await team.request("audit", since=f"{local:%F %T}"))["events"]
    assert not (await team.request("audit", until=f"{local:%F %T}"))["events"]
    added = await team.request("schedule_add", id="s", agent="a", objective="Go.", daily="9am")
    assert datetime.fromisoformat(added["next"][0]).astimezone(UTC).time() == time(0)

    elsewhere = team.environment() | {"TZ": "America/New_York"}
    _, output, errors = await team.remit("ls", env=elsewhere)
    assert "STARTED (Asia/Tokyo)" in output and f"{local:%F %T}" in output, errors
    await team.remit("records", "create", "calendar", "title=x", "start=2027-01-05 9am", "--user=ann", env=elsewhere)
    (record,) = (await team.request("record_list", "ann", module="calendar"))["records"]
    assert datetime.fromisoformat(record["values"]["start"]) == datetime(2027, 1, 5, 14, tzinfo=UTC)
