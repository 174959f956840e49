from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from support.journals import Script

from remit.projections.replies import clock_of
from remit.projections.spending import SpendingFilter

# Berlin's 26 October has 25 hours, from 22:00 to 23:00 UTC. Kathmandu's begins at 18:15.
CALLS = ["2025-10-25T18:14", "2025-10-25T18:15", "2025-10-25T22:00", "2025-10-26T22:59", "2025-10-26T23:00"]
DAYS = {"UTC": [3, 2], "Europe/Berlin": [2, 2, 1], "Asia/Kathmandu": [1, 2, 2]}


async def test_days_are_those_of_the_zone(deployment, views, monkeypatch):
    for number, moment in enumerate(CALLS):
        clock = clock_of(datetime.fromisoformat(moment).replace(tzinfo=UTC))
        monkeypatch.setattr(deployment.journal, "tick", lambda head, clock=clock: max(clock, head.clock + 1))
        await (await (await Script(deployment, f"m{number}").start()).claim()).call()
    await views.catch_up()
    for name, counts in DAYS.items():
        zone = ZoneInfo(name)
        rows, _ = await views.usage(SpendingFilter(("day",), zone=zone))
        assert {row["day"]: row["calls"] for row in rows} == {f"2025-10-{25 + n}": c for n, c in enumerate(counts)}
        noon = clock_of(datetime(2025, 10, 26, 12, tzinfo=zone))
        rows, _ = await views.usage(SpendingFilter(("user",), since=noon, until=noon + 1, zone=zone))
        assert [row["calls"] for row in rows] == [counts[1]]
    for edge in (datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)):
        assert (await views.usage(SpendingFilter(("user",), since=clock_of(edge), until=clock_of(edge))))[0] == []
