from support.devices import Fleet, edit, load, named_worker

from remit.actors.grants.issue import GrantIssuer
from remit.broker import subjects


async def test_a_push_and_a_revocation_that_are_sent_twice_count_once(team, monkeypatch):
    async with Fleet(team) as fleet, named_worker(team, fleet.runtime) as worker:
        one, pushes, usual = await fleet.add(runs=True, agent='modules = ["todo"]'), [], fleet.client.request

        async def noting(verb, **fields):
            pushes.extend([fields] * (verb == "sync_push"))
            return await usual(verb, **fields)

        async def stored(deployment):
            return [await deployment.streams.last_sequence(name) for name in (subjects.RECORDS, subjects.SYNC)]

        monkeypatch.setattr(fleet.client, "request", noting)
        for title in ("Milk", "Tea"):
            await edit(one, "buy", title, title=title)
            await one.device.sync()
        before = await stored(fleet.server)
        assert [(await usual("sync_push", **fields))["refused"] for fields in pushes] == [{}] * max(len(pushes), 2)
        assert await stored(fleet.server) == before
        await one.device.sync()
        assert (await load(one, "buy")).values == {"title": "Tea"}

        issuer = GrantIssuer(one.device, one.runtime)
        draft = await issuer.draft("night", worker.fingerprint, ["todo"])
        grant = await issuer.for_mission(draft, "g", {"agent": "a", "objective": "Go."})
        first, before = await one.request("grant_revoke", id=grant.id), await stored(one.deployment)
        assert first["state"] == "ended"
        assert (await one.request("grant_revoke", id=grant.id), await stored(one.deployment)) == (first, before)
