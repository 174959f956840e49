"""What ann's login can do to bob, on a server with the permissions that `remit users nats` writes."""

import asyncio
import json

import nats
import pytest
from support.nats_server import NatsServer
from support.team import Team, eventually

from remit.api.catalog import VERBS
from remit.broker import subjects
from remit.broker.deployment import stream_configs
from remit.broker.home import Home
from remit.broker.server.binary import find_binary
from remit.broker.server.logins import jetstream_setting
from remit.broker.server.shared_server import ACCOUNTS, SERVICE_CONTEXT, write_server_files

pytestmark = pytest.mark.every_server

TARGETS = [
    "remit.agent.a.mission.bob",
    "remit.agent.a.work",
    "remit.agent.a.control",
    "remit.agent.a.timer",
    "remit.api.bob.cancel",
    "remit.live.bob.m.state",
    "remit.turn.bob",
    "remit.notice",
    "remit.trigger.bob.mail",
    "remit.alarm.ann.s",
    "remit.schedule.ann.s.definition",
    "remit.ledger.rate.bob",
    "remit.log.0.bob.m.t",
    "remit.key.user.bob",
    "remit.record.bob.todo.r.edit",
    "remit.record.ann.todo.r.erased",
    "remit.directory.users",
    "remit.worker.roll-call",
    "_INBOX_bob.x",
    "$O.REMIT_BLOBS.C.x",
    "$JS.API.STREAM.PURGE.REMIT_KEYS",
]


class SharedServer(NatsServer):
    def login(self, file):
        return json.loads((self.folder / file).read_text())

    @property
    def url(self):
        service = self.login(SERVICE_CONTEXT)
        return f"nats://{service['user']}:{service['password']}@127.0.0.1:{self.port}"


class Member:
    """A plain NATS client, signed in as one user."""

    def __init__(self):
        self.refusals, self.received = [], []

    async def connect(self, server, name, **changes):
        context = server.login(f"users/{name}.json") | changes
        options = {key: context[key] for key in ("user", "password", "inbox_prefix")}
        url = f"nats://127.0.0.1:{server.port}"
        self.nats = await nats.connect(url, **options, error_cb=self._refused, allow_reconnect=False)
        self.name = name
        return self

    async def request(self, verb, headers=None, **body):
        reply = await self.nats.request(f"remit.api.{self.name}.{verb}", json.dumps(body).encode(), 30, headers=headers)
        return json.loads(reply.data)

    async def listen(self, subject, queue=""):
        await self.nats.subscribe(subject, queue, self._receive)
        await self.settle()

    async def settle(self):
        await self.nats.flush()
        await self.nats.flush()

    async def _receive(self, message):
        self.received.append(message)

    async def _refused(self, error):
        self.refusals.append(str(error))


@pytest.fixture
async def shared(tmp_path, company):
    """(team, ann, bob), with bob's mission `m` waiting for a decision."""
    write_server_files(Home(tmp_path / "nats"), ["ann", "bob", "cy"], None, None)
    with SharedServer(tmp_path / "nats", extra_config=f'include "{ACCOUNTS}"') as server:
        async with Team(server, tmp_path) as team:
            company(team)
            await team.here()
            ann, bob = [await Member().connect(server, name) for name in ("ann", "bob")]
            await bob.nats.publish("remit.agent.a.mission.bob", b'{"id": "m", "objective": "Pay."}')
            await team.waiting(user="bob")
            yield team, ann, bob
            await ann.nats.close()
            await bob.nats.close()


async def ids_of(member):
    return {mission["id"] for mission in (await member.request("list", limit=1000))["missions"]}


async def assert_untouched(team, bob):
    assert await ids_of(bob) == {"m"}
    (proposal,) = (await bob.request("get", id="m"))["proposals"]
    assert (proposal["state"], team.ledger) == ("pending", [])
    await bob.request("approve", id="m", proposal=proposal["id"])
    await team.completed(user="bob")
    assert team.ledger == [["SECRET-7"]]


async def test_by_subject(shared):
    team, ann, bob = shared
    reads = ["$JS.API.INFO", "$JS.API.STREAM.MSG.GET.REMIT_KEYS", "$JS.API.CONSUMER.CREATE.REMIT_LOG_0", "$SRV.STATS"]
    others = ["$SYS.REQ.SERVER.PING", "$JS.ACK.REMIT_WORK.a.1.1.1.1.0", "remit.api.ann.x.bob.get", "remit.api.*.get"]
    others += ["remit.trigger.*.mail", "remit.trigger.ann.bob.mail"]
    forbidden = [*TARGETS, *reads, *others, *(f"remit.api.bob.{verb}" for verb in VERBS if verb != "cancel")]
    await ann.listen("_INBOX_ann.>")
    for subject in forbidden:
        await ann.nats.publish(subject, b'{"id": "m", "seq": 1}', "_INBOX_ann.x")
    await ann.settle()
    assert [refusal.split('"')[1] for refusal in ann.refusals] == [subject.lower() for subject in forbidden]

    ann.refusals.clear()
    wide = [">", "*.>", "remit.>", "remit.live.>", "remit.live.*.>", "remit.live.bob.>", "remit.log.>", "remit.key.>"]
    wide += ["remit.api.*.*", "remit.api.ann.*", "remit.agent.>", "_INBOX.>", "_INBOX_bob.>", "$JS.>", "$SYS.>"]
    wide += ["remit.trigger.>", "remit.trigger.bob.*", "remit.schedule.>", "remit.record.>"]
    for subject in wide:
        await ann.listen(subject)
        await ann.listen(subject, "remit")
    assert len(ann.refusals) == 2 * len(wide)

    await bob.listen("remit.live.bob.>")
    await assert_untouched(team, bob)
    await eventually(lambda: bob.received)
    await ann.settle()
    assert (ann.received, bob.refusals) == ([], [])

    for changes in ({"user": "bob"}, {"user": "remit.service"}, {"user": None, "password": None}):
        with pytest.raises(nats.errors.Error, match="Authorization"):
            await Member().connect(team.server, "ann", **changes)


async def test_by_body(shared):
    team, ann, bob = shared
    (proposal,) = (await bob.request("get", id="m"))["proposals"]
    attempts = {verb: {} for verb in ("get", "log", "cancel", "retry", "provenance", "export", "forks", "funding")}
    attempts |= {verb: {"proposal": proposal["id"]} for verb in ("approve", "reject")}
    attempts |= {
        "answer": {"text": "Yes.", "question": "t1.q1"},
        "decision": {"item": proposal["id"]},
        "top_up": {"tokens": 1},
        "step": {"step": 1},
        "file": {"name": "f"},
    }
    attempts |= {"state": {"at": 1}, "fork": {"at": 1}, "compare": {}, "undo": {}}
    for verb, fields in attempts.items():
        real, absent = [await ann.request(verb, id="m", owner=owner, **fields) for owner in ("bob", "cy")]
        assert real == absent == {"error": {"code": "not_found", "message": "there is no mission 'm'"}}, verb

    definition = {"agent": "b", "objective": "Go.", "subject": "mail"}
    schedule = await bob.request("schedule_add", id="s", **definition)
    on_a_schedule = {f"schedule_{verb}": {} for verb in ("get", "edit", "pause", "resume", "run", "remove")}
    for verb in on_a_schedule:
        assert (await ann.request(verb, id="s"))["error"]["code"] == "not_found", verb
    on_a_schedule["schedule_add"] = definition
    for verb, fields in on_a_schedule.items():
        real, absent = [await ann.request(verb, id="s", owner=owner, **fields) for owner in ("bob", "cy")]
        assert real == absent and real["error"]["code"] in ("not_found", "forbidden"), verb

    lists = ("list", "inbox", "audit", "usage", "schedule_list")
    for verb in lists:
        for fields in ({}, {"owner": "bob"}, {"owner": "*"}, {"user": "bob"}):
            reply = await ann.request(verb, **fields)
            assert "error" in reply or not any(value for value in reply.values() if isinstance(value, list)), reply

    identity = {"v": 1, "user": "bob", "signing": "AAAA", "wrapping": "AAAA"}
    own = {"record_list": {"module": "todo"}, "record_search": {"module": "todo", "query": "x"}}
    own |= {"record_create": {"module": "todo", "values": {}}, "record_update": {"record": "todo/r", "values": {}}}
    own |= {f"record_{verb}": {"record": "todo/r"} for verb in ("get", "delete", "history")}
    own |= {
        "erase": {"everything": True},
        "takeout": {},
        "device_claim": {"key": "k"},
        "device_list": {},
        "worker_list": {},
        "grant_audit": {},
        "grant_list": {},
        "grant_revoke": {"id": "g"},
    }
    own |= {f"device_{verb}": {"statement": {}} for verb in ("pair", "unpair", "erase")}
    own |= {verb: {"statement": {}, "identity": identity} for verb in ("device_enrol", "sync_hello")}
    own |= {"sync_push": {"device": "d", "data": "AAAA"}, "sync_pull": {"device": "d"}}
    own |= {"entity_list": {}, "entity_get": {"name": "x"}, "entity_forget": {"url": "x"}}
    own |= {"memory_list": {}, "memory_forget": {"id": "x"}, "memory_notes": {"agent": "a"}, "provider_list": {}}
    own |= {"exposure": {}, "connection_list": {}, "connection_remove": {"server": "s"}}
    own |= {"upload": {"name": "a.txt"}, "upload_cancel": {"id": "u"}}
    own |= {"connection_set": {"server": "s", "tokens": "{}"}}
    own |= {"provider_set": {"provider": "brave", "key": "12345678"}, "provider_remove": {"provider": "brave"}}
    for verb, fields in own.items():
        real, absent = [await ann.request(verb, owner=owner, **fields) for owner in ("bob", "cy")]
        assert real == absent and real["error"]["code"] == "forbidden", verb
    assert {*attempts, *on_a_schedule, *lists, *own, "submit", "agents", "modules"} == set(VERBS)

    # Her login fires her own schedule, and not his of the same id and subject.
    await ann.request("schedule_add", id="s", **definition)
    await ann.nats.publish("remit.trigger.ann.mail", b"A letter")

    async def history():
        return (await ann.request("schedule_get", id="s"))["history"]

    await team.completed((await eventually(history))[0]["mission"], "ann")
    assert await bob.request("schedule_get", id="s") == schedule

    for key in ("user", "owner", "actor"):
        mission = await ann.request("submit", agent="b", objective="Go.", id=key, **{key: "bob"})
        assert (mission["user"], mission["state"]) == ("ann", "rejected")
    assert (await ann.request("submit", agent="b", objective="Go.", id="m"))["user"] == "ann"
    assert (await ann.request("cancel", id="m"))["user"] == "ann"
    await assert_untouched(team, bob)


def headers_naming(target):
    return [
        {"Nats-Trace-Dest": target},
        {"Nats-Trace-Dest": target, "Nats-Trace-Only": "true"},
        {"Nats-Subject": target, "Nats-Stream": "REMIT_MISSIONS", "User": "bob", "Remit-User": "bob"},
        {"Nats-Schedule": "@at 2000-01-01T00:00:00Z", "Nats-Schedule-Target": target},
    ]


HEADERS = [
    {},
    {"Nats-Rollup": "all"},
    {"Nats-Expected-Stream": "other"},
    {"Nats-Expected-Last-Sequence": "999999"},
    {"Nats-Expected-Last-Subject-Sequence": "999999"},
    {"Nats-Batch-Id": "b", "Nats-Batch-Sequence": "1", "Nats-Batch-Commit": "1"},
    {"Nats-Required-Api-Level": "999"},
    {"Nats-TTL": "1s"},
    {"Nats-Incr": "+1"},
    {"Nats-Msg-Id": "again"},
    {"Nats-Msg-Id": "again"},
    {"Nats-Request-Info": '{"acc": "REMIT", "user": "bob"}'},
    {"Status": "503"},
]


async def test_by_header_or_reply_subject(shared):
    team, ann, bob = shared
    # The service sees every subject, so it sees whatever the server or `serve` is made to send to one.
    seen = []

    async def note(message):
        seen.append(message.subject)

    marked = ["remit.agent.forged.mission.bob", "remit.api.bob.forged", "remit.live.bob.forged.state"]
    marked += ["remit.log.0.bob.forged.t", "remit.key.forged", "_INBOX_bob.forged", "$JS.API.STREAM.PURGE.forged"]
    for subject in [*marked, "_INBOX_ann.control"]:
        await team.nats.subscribe(subject, cb=note)
    await team.nats.flush()

    own = {"remit.agent.b.mission.ann": b'{"id": "x"}', "remit.api.ann.list": b"{}", "remit.trigger.ann.mail": b"Hi"}
    for subject, body in own.items():
        for target in marked:
            for headers in headers_naming(target):
                await ann.nats.publish(subject, body, "_INBOX_ann.x", headers)
            for headers in HEADERS:
                await ann.nats.publish(subject, body, target, headers or None)
    await ann.nats.publish("remit.api.ann.list", b"{}", "_INBOX_ann.control")
    await ann.nats.publish("remit.agent.b.mission.ann", b'{"id": "last", "objective": "Go."}')
    await team.completed("last", "ann")
    await eventually(lambda: seen)
    assert seen == ["_INBOX_ann.control"]
    assert await ids_of(ann) == {"x", "last"}
    await assert_untouched(team, bob)


async def test_a_message_id_does_not_suppress_a_later_mission_of_another_user(shared):
    team, ann, bob = shared
    for member in (ann, bob):
        body = b'{"id": "n", "objective": "Go."}'
        await member.nats.publish(f"remit.agent.b.mission.{member.name}", body, headers={"Nats-Msg-Id": "n"})
        await team.completed("n", member.name)
        await asyncio.sleep(0.4)


@pytest.mark.parametrize("generated", [True, False])
async def test_a_full_intake_buffer_answers_to_any_reply_subject_unless_the_settings_lift_it(tmp_path, generated):
    if (version := find_binary().version) < (2, 11):
        pytest.skip("this server has no settings for its intake buffer")
    # The default buffer is too large to fill here. Of two equal keys the later one counts.
    setting = jetstream_setting(str(tmp_path / "store"), "k" * 32, version if generated else (2, 10))
    setting = setting.replace("{", "{\nmax_buffered_msgs: 2\nmax_buffered_size: 1024", 1)
    with NatsServer(tmp_path, extra_config=setting) as server:
        client = await nats.connect(server.url, allow_reconnect=False)
        (missions,) = (config for config in stream_configs(1) if config["name"] == subjects.MISSIONS)
        await client.request(f"$JS.API.STREAM.CREATE.{subjects.MISSIONS}", json.dumps(missions).encode(), 10)
        target = await client.subscribe("target")
        for _ in range(300):
            await client.publish("remit.agent.a.mission.ann", b"Go.", "target")

        async def all_stored():
            return (await client.jetstream().stream_info(subjects.MISSIONS)).state.messages == 300

        await eventually(all_stored if generated else lambda: target.pending_msgs)
        assert bool(target.pending_msgs) != generated
        await client.close()
