import asyncio
import base64
import contextlib
import json
import time
import types

import pytest
from msgspec import json as stored_json
from msgspec.structs import replace
from support.answers import answer_open
from support.devices import Fleet, edit, load, named_worker, todo
from support.model_server import call, say
from support.team import KEY, eventually

from remit.actors.admin import erasure
from remit.actors.grants.issue import GrantIssuer
from remit.actors.sync import items
from remit.base.errors import DamagedError, RemitError
from remit.broker import subjects
from remit.broker.deployment import stream_configs
from remit.broker.sync.grants import Held
from remit.broker.sync.sync_state import SyncStore
from remit.events import edits
from remit.events.crypto import commit as commits
from remit.events.crypto import grants
from remit.events.crypto.grants import GrantItem, unwrap_as_worker
from remit.events.crypto.identity import Person
from remit.events.crypto.sealing import Sealed
from remit.events.crypto.signing import Roots
from remit.events.ids import Actor, TaskId
from remit.projections.audit.verify import verify

AGENT = 'modules = ["todo"]\ndelegates = { b = "auto" }\n[agents.b]\ninstructions = "b"'
GO = {"agent": "a", "objective": "secret-objective"}


@pytest.fixture
async def fleet(team):
    async with Fleet(team) as fleet:
        team.configure({"a": AGENT})
        fleet.worker = await fleet.enter_async_context(named_worker(team, fleet.runtime))
        fleet.one = await fleet.add(runs=True, agent=AGENT)
        fleet.issuer = GrantIssuer(fleet.one.device, fleet.one.runtime)
        for name in ("milk", "diary"):
            await edit(fleet.one, name, "first", title=f"secret-{name}")
        await sync(fleet.one)
        yield fleet


async def sync(*teams):
    for team in teams:
        assert (await team.device.sync()).refused == []


async def draft(fleet, *records):
    return await fleet.issuer.draft("Night", fleet.worker.fingerprint.upper(), records)


async def reaches(team, state, id="m"):
    return await team.until(lambda mission: mission["state"] == state, id)


async def audit(fleet):
    return [(use["what"], use.get("refusal")) for use in (await fleet.team.request("grant_audit"))["audit"]]


async def all_verify(fleet):
    for deployment in (fleet.server, *(team.deployment for team in fleet.devices)):
        assert (report := await verify(deployment))["ok"], report


async def everything(fleet):
    streams = fleet.server.streams
    return [stored for config in stream_configs(8) async for stored in streams.scan(config["name"], ">")]


def opened_by(messages, keys):
    """All that these keys open, and that the keys so found open in turn."""
    sealed, keys, plain = [], {key.id: key for key in keys}, {}
    for stored in messages:
        if stored.subject.startswith("remit.log."):
            envelope = commits.from_bytes(stored.data).envelope
            sealed.append((envelope.sealed, commits.place_of(envelope.id, envelope.position), False))
        elif stored.subject.endswith(".edit"):
            found = edits.from_bytes(stored.data).edit
            sealed.append((found.sealed, edits.place_of(found.of, found.id), False))
        elif stored.data.startswith(b"{") and (part := json.loads(stored.data).get("sealed")):
            is_key = stored.subject.startswith(("remit.key.", "remit.record."))
            sealed.append((stored_json.decode(json.dumps(part), type=Sealed), stored.subject, is_key))
    for _ in range(4):
        for each, place, is_key in sealed:
            if each.data and (key := keys.get(each.key)):
                plain[place] = key.open(each, place)
                if is_key:
                    inner = key.unwrap(each, place)
                    keys[inner.id] = inner
    return b"".join(plain.values()).decode(errors="replace"), list(keys.values())


async def grant_key(fleet, grant):
    roots = Roots((fleet.team.folder / "night" / "worker.key").read_text().strip())
    held = await SyncStore(fleet.server.streams, "me").get(f"grant.{grant.id}.key", Held)
    return held and unwrap_as_worker(held.data, grant, Person("night", roots.wrapping).unwrapping)


def on_disk(fleet, *hidden):
    paths = [*fleet.team.server.store.rglob("*"), *(fleet.team.folder / "home").rglob("*")]
    data = b""
    for path in paths:
        with contextlib.suppress(OSError):
            data += path.read_bytes()
    return [each for each in hidden if each in data or base64.b64encode(each)[:24] in data]


async def test_the_server_opens_only_what_is_granted_and_the_device_finishes_a_run_after_expiry(fleet, monkeypatch):
    server, one, root = fleet.team, fleet.one, Roots(KEY).wrapping
    server.scripts["a"] = [call(("todo_list", {}), ("todo_get", {"id": "diary"})), say("secret-answer")]
    one.scripts["a"] = lambda _: say("By the device.")
    await one.request("schedule_add", id="s", every="1d", **GO)
    await sync(one)
    text, keys = opened_by(await everything(fleet), [root])
    assert len(keys) == 2 and text and "secret-" not in text  # The directory, which has the server's own agents.

    live = await server.nats.subscribe("remit.live.>")
    grant = await fleet.issuer.for_mission(await draft(fleet, "todo/milk"), "m", GO)
    await sync(one)
    await server.completed()
    listed, refused = server.results("a")
    assert "secret-milk" in listed and "diary" not in listed and "outside the grant" in refused
    assert {("list todo", None), ("read todo/diary", "it is outside the grant")} <= set(await audit(fleet))
    messages = await everything(fleet)
    assert "secret-" not in opened_by(messages, [root])[0]
    text, _ = opened_by(messages, [root, await grant_key(fleet, grant)])
    assert "secret-milk" in text and "secret-answer" in text and "secret-diary" not in text
    assert live.pending_msgs
    while live.pending_msgs:
        assert b"secret-" not in (await live.next_msg()).data
    await sync(one)
    assert (await one.completed())["result"]["text"] == "secret-answer"
    assert await grant_key(fleet, grant) is None  # It ends with its mission.

    whole = await draft(fleet, "todo")
    await one.request("schedule_add", id="often", every="2s", **GO)
    grant = await fleet.issuer.for_schedule(whole, "often")
    await sync(one)

    async def run_that(check):
        runs = [each for each in (await server.request("list"))["missions"] if each["id"] != "m"]
        chains = {each["id"]: await fleet.server.journal.read(TaskId("me", each["id"]), None) for each in runs}
        return next((each["id"] for each in runs if check(each["state"], chains[each["id"]][0].commit.envelope)), None)

    early = await eventually(lambda: run_that(lambda state, _: state == "completed"))
    assert any("secret-diary" in json.dumps(request) for request in server.model.requests)
    monkeypatch.setattr(grants, "time", types.SimpleNamespace(time=lambda: time.time() + 7 * 86_400))
    late = await eventually(lambda: run_that(lambda state, first: state == "auth_required" and first.is_blank))
    messages = await everything(fleet)
    assert await grant_key(fleet, grant) is None and not [each for each in messages if ".lent." in each.subject]
    assert ("run schedule often", "the grant has ended") in await audit(fleet) and not one.model.requests
    await sync(one)
    finished = await one.completed(late)
    assert (finished["objective"], finished["result"]["text"]) == ("secret-objective", "By the device.")
    await one.request("schedule_pause", id="often")
    history = json.dumps(await one.request("schedule_get", id="often"))
    assert early in history and late in history
    await sync(one)
    await server.completed(late)
    ends = [what for what, _ in await audit(fleet) if what in ("expired", "revoked", "ended with its mission")]
    assert ends == ["ended with its mission", "expired"]
    assert on_disk(fleet, b"secret-", one.device.person.key.reveal()) == []
    await all_verify(fleet)


async def test_devices_decide_for_a_worker_and_revoking_moves_the_mission_and_changes_keys(fleet):
    server, one, two = fleet.team, fleet.one, await fleet.add(runs=True, agent=AGENT)
    steps = [("todo_update", {"id": "milk", "done": True}), ("ask", {"question": "More?"}), ("todo_list", {})]
    steps += [("todo_create", {"title": "secret-new"})]
    server.scripts["a"] = one.scripts["a"] = [*map(call, steps), say("Done.")]
    grant = await fleet.issuer.for_mission(await draft(fleet, "todo"), "m", GO)
    await sync(one)
    await server.waiting()
    await sync(two)
    await two.waiting()
    assert (await two.request("approve", id="m", proposal="t1.p1"))["state"] == "input_required"
    await edit(two, "later", "e", title="secret-later")
    await sync(two)
    await server.until(lambda mission: mission["questions"])
    await sync(one)
    assert (await load(one, "milk")).values["done"] is True
    await one.until(lambda mission: mission["questions"])
    assert (await answer_open(one, "Yes."))["state"] == "input_required"
    await sync(one)
    await server.until(lambda mission: len(mission["proposals"]) == 2)
    assert "secret-later" in server.results("a")[-1]

    # Another mission on the same worker has none of these keys.
    await fleet.issuer.for_mission(await draft(fleet), "other", GO)
    server.scripts["a"] = [call(("todo_get", {"id": "milk"})), call(("ask", {"question": "And?"}))]
    await sync(one)
    await server.waiting("other")
    assert "outside the grant" in server.results("a")[0]
    await sync(one)
    await one.request("cancel", id="other")
    await sync(one)
    await reaches(server, "canceled", "other")

    text, known = opened_by(await everything(fleet), [await grant_key(fleet, grant)])
    assert "secret-later" in text
    await erasure.erase_record(one.deployment, todo("diary"), Actor("user", "me"), wait=False)
    await sync(one)
    assert [each.subject for each in await everything(fleet) if ".diary." in each.subject] == [
        subjects.record(todo("diary"), "erased")
    ]
    await two.device.end_grant(grant.id)
    await sync(two)
    await reaches(server, "auth_required")
    assert "has ended" in (await two.request("cancel", id="m"))["error"]["message"]
    await sync(one)
    await one.request("approve", id="m", proposal="t1.p2")
    await one.completed()
    await edit(two, "milk", "after", title="secret-after")
    await sync(two, one, two)
    await two.completed()
    text, _ = opened_by(await everything(fleet), known)
    assert "secret-milk" in text and "secret-after" not in text
    assert (await load(one, "milk")).values["title"] == "secret-after"

    # Of two commits for one place the server keeps the first, however far the chain has gone since.
    journal, id = one.deployment.journal, TaskId("me", "m")
    first = (await journal.read(id, None))[0].commit
    await fleet.server.journal.copy(first)
    with pytest.raises(DamagedError, match="another commit"):
        await fleet.server.journal.copy(commits.sign(replace(first.envelope, clock=1), one.deployment.writer.sign))
    await all_verify(fleet)


async def test_an_expired_or_altered_grant_is_refused_and_recorded_and_nothing_is_lost(fleet):
    server, one, issuer = fleet.team, fleet.one, fleet.issuer
    for arguments, cause in (
        (("night", None, []), "first grant"),
        (("night", "00" * 16, []), "another fingerprint"),
        (("nigth", None, []), "night"),
        (("night", None, ["todo/none"]), "no record"),
        (("night", None, ["to.do"]), "a module"),
        (("night", None, [], float("nan")), "lasts"),
    ):
        with pytest.raises(RemitError, match=cause):
            await issuer.draft(*arguments)

    await issuer.for_mission(replace(await draft(fleet, "todo"), until=time.time() - 1), "expired", GO)
    assert ["expired" in each.message for each in (await one.device.sync()).refused] == [True]
    await one.completed("expired")

    grant = await issuer.for_mission(await draft(fleet, "todo/milk"), "m", GO)
    signed = one.device.person.state(grant)
    wider = GrantItem(replace(signed, body=signed.body.replace(b"todo/milk", b"todo")))
    assert "signature" in (await one.device.push(items.SyncBatch(1, [wider], {}, False)))[0].message
    sync_store = SyncStore(fleet.server.streams, "me")
    await sync_store.put("kept.grant.wider.grant", items.Kept(1, wider))
    await sync_store.put(f"grant.{grant.id}.key", Held(1, bytes(80)))
    assert [each.what for each in (await one.device.sync()).refused] == ["a grant"]
    await reaches(server, "auth_required")
    refusals = {"it has ended", "it was altered", "its key was altered"}
    assert {("the grant", each) for each in refusals} <= set(await audit(fleet))
    await sync(one)
    await one.completed()
    assert not server.model.requests and (await load(one, "milk")).values["title"] == "secret-milk"
    await sync(one)
    await all_verify(fleet)


async def test_a_waiting_mission_moves_during_a_sync_and_comes_back_with_its_delegate(fleet, monkeypatch):
    server, one, device = fleet.team, fleet.one, fleet.one.device
    delegate = call(("delegate", {"agent": "b", "objective": "Help."}))
    server.scripts["a"] = one.scripts["a"] = [call(("ask", {"question": "Go?"})), delegate, say("Done.")]
    server.scripts["b"] = one.scripts["b"] = [call(("ask", {"question": "How?"})), say("Helped.")]
    await one.submit("a")
    await one.waiting()

    # As under `remit up`: a sync has sent all there was, just before the mission is handed over.
    sign, send, sent, moved = fleet.issuer._sign, device._send, asyncio.Event(), asyncio.Event()

    async def send_and_wait(*arguments):
        progress = await send(*arguments)
        sent.set()
        await moved.wait()
        return progress

    async def sign_and_sync(grant):
        await sign(grant)
        fleet.syncing = asyncio.create_task(sync(one))
        await sent.wait()

    monkeypatch.setattr(device, "_send", send_and_wait)
    monkeypatch.setattr(fleet.issuer, "_sign", sign_and_sync)
    grant = await fleet.issuer.for_mission(await draft(fleet), "m")
    moved.set()
    await fleet.syncing
    assert await grant_key(fleet, grant) is None  # The worker would be woken for a mission that is not its own yet.

    await answer_open(one, "Yes.")
    await sync(one)
    await eventually(lambda: len(server.model.requests) == 2)
    await server.until(lambda mission: mission["questions"])
    await device.end_grant(grant.id)
    await sync(one)
    await one.until(lambda mission: mission["questions"])
    await answer_open(one, "Well.")
    assert (await one.completed())["result"]["text"] == "Done."
    await sync(one)
    await server.completed()
    assert (len(server.model.requests), len(one.model.requests)) == (2, 3)
    await all_verify(fleet)

    # With its worker and its devices away, `serve` alone deletes the keys of a grant that expires.
    async with named_worker(server, fleet.runtime, "away") as away:
        pass
    grant = await fleet.issuer.for_mission(await fleet.issuer.draft("away", away.fingerprint, ["todo"]), "n", GO)
    await sync(one)

    async def lent():
        places = (f".lent.{grant.id}", f".grant.{grant.id}.key")
        return [each.subject for each in await everything(fleet) if each.subject.endswith(places)]

    assert len(await lent()) == 4
    monkeypatch.setattr(grants, "time", types.SimpleNamespace(time=lambda: time.time() + 7 * 86_400))
    await eventually(lambda: SyncStore(fleet.server.streams, "me").get(f"grant.{grant.id}.deleted", Held))
    assert await lent() == []
