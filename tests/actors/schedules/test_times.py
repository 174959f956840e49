from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from msgspec.structs import replace

from remit.actors.schedules import decisions
from remit.actors.schedules.records import Cron, Every, ScheduleDefinition
from remit.actors.schedules.slots import times_from
from remit.base.errors import RemitError
from remit.gateway.verbs import parse_time

BERLIN = ZoneInfo("Europe/Berlin")
NOW = datetime(2027, 3, 10, 12, tzinfo=BERLIN).timestamp()  # A Wednesday.


def defined(trigger, created=0, overlap="queue", missed="once"):
    return ScheduleDefinition("a", "Go.", trigger, "Europe/Berlin", overlap, missed, created, 0, "")


def moment(text):
    return datetime.fromtimestamp(parse_time.read_moment(text, BERLIN, NOW), BERLIN).isoformat()[:16]


@pytest.mark.parametrize(("day", "expected"), [("2027-03-28", "03:00:00+02:00"), ("2027-10-31", "02:30:00+02:00")])
def test_a_daily_half_past_two_runs_once_when_the_clocks_change(day, expected):
    midnight = int(datetime.fromisoformat(day).replace(tzinfo=BERLIN).timestamp())
    definition = defined(Cron(parse_time.read_daily("02:30")), midnight)
    state = decisions.initial(definition)
    for now in range(midnight, midnight + 24 * 3600, 60):
        state = decisions.tick(definition, state, now)
        assert next(times_from(definition, now)) >= now
    assert [datetime.fromtimestamp(run.at, BERLIN).isoformat() for run in state.queue] == [f"{day}T{expected}"]
    assert not state.history


@pytest.mark.parametrize(("missed", "runs"), [("skip", 0), ("once", 1), ("all", 20)])
def test_each_slot_of_a_long_outage_is_run_or_skipped(missed, runs):
    definition = defined(Every(600, 600), overlap="skip", missed=missed)
    state, now = decisions.initial(definition), 600 * 5000 + 300
    while state.due <= now:
        state = decisions.tick(definition, state, now)
    assert [run.at for run in state.queue] == list(islice(times_from(definition, 600 * (5001 - runs)), runs))
    assert [(each.reason, each.count) for each in state.history] == [("missed", 5000 - runs)]


def test_overlap_and_pause():
    for overlap, expected in {"skip": (1, 0, 2), "queue": (1, 2, 0), "allow": (3, 0, 0)}.items():
        definition = defined(Every(10, 10), overlap=overlap)
        state = decisions.initial(definition)
        for now in (10, 20, 30):
            state = decisions.release(definition, decisions.tick(definition, state, now))
        assert (len(state.active), len(state.queue), sum(each.count for each in state.history)) == expected
    paused = decisions.pause(replace(state, active=()))
    assert decisions.tick(definition, paused, 95) == paused
    state = decisions.tick(definition, decisions.resume(paused, 95), 96)
    assert (state.due, state.queue, [(e.reason, e.count) for e in state.history]) == (100, (), [("paused", 6)])


def test_times_as_people_type_them():
    assert moment(" Tomorrow  9AM") == moment("9:00") == moment("thu at 9 a.m.") == "2027-03-11T09:00"
    assert moment("in 2 hours") == moment("2027-03-10 14:00") == moment("2027-03-10T13:00Z") == "2027-03-10T14:00"
    assert moment("wed noon") == moment("17 March 2027 12:00") == moment("17 Mar 12pm") == "2027-03-17T12:00"
    assert [parse_time.read_interval(each) for each in ("1h30m", "90 minutes", "1.5 Hours", "hour")] == [5400] * 3 + [
        3600
    ]
    assert (
        parse_time.read_weekly("Mon, Thursday 6:30pm") == parse_time.read_weekly("mon,thu 18:30") == "30 18 * * mon,thu"
    )
    assert parse_time.read_weekly("fri-mon at 12am") == "0 0 * * mon,fri,sat,sun"
    assert parse_time.read_zone(" america/new york") == "America/New_York"


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (moment, "03/04/2028 9:00", "which is the day"),
        (moment, "2027-10-31 02:30", "twice or never"),
        (moment, "2027-03-28 02:30", "twice or never"),
        (moment, "4 April 2027 14:00-15:00", "span of time"),
        (moment, "2027-04-04 9:00-10:00", "span of time"),
        (moment, "Monday 4 April 2027 9am", "is a Sunday"),
        (moment, "tomorrow", "needs a time of day"),
        (moment, "today 9am", "in the past"),
        (moment, "tomorrow 9", "morning or evening"),
        (parse_time.read_daily, "25:00", "not a time of day"),
        (parse_time.read_weekly, "mon,xyz 9am", "no day of the week"),
        (parse_time.read_cron, "61 * * * *", "bad minute"),
        (parse_time.read_cron, "* * * * * *", "five fields"),
        (parse_time.read_interval, "0.5s", "between 1 second"),
        (parse_time.read_interval, "3 months", "not a length"),
        (parse_time.read_zone, "Berlin", "Europe/Berlin'\\?"),
    ],
)
def test_what_is_unclear_is_refused_with_an_example(read, text, cause):
    with pytest.raises(RemitError, match=f"{cause}.*write it like"):
        read(text)
