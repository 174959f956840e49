"""Any command that is sent twice has the effect of one, whatever happens in between and whichever `serve` gets it."""

import asyncio
import itertools
import random
import re
from pathlib import Path

import pytest
from msgspec import to_builtins
from support.model_server import call, fail, say, to
from support.team import eventually

from remit.actors.admin import erasure
from remit.actors.sync import items
from remit.api.catalog import VERBS
from remit.broker import subjects
from remit.broker.stores.records import Author
from remit.broker.stores.uploads import Uploads
from remit.events.crypto.identity import Person, key_of_code, new_code
from remit.events.edits import ENTITIES
from remit.events.ids import SYSTEM, RecordId
from remit.tools.memory.names import MEMORIES
from remit.tools.memory.store import Memory, keep

KEYED_VERBS = [name for name, verb in VERBS.items() if verb.keyed]
ROOT = Path(__file__).parents[2]
READS = {
    *("get", "list", "inbox", "log", "audit", "usage", "provenance", "agents", "step", "file", "export", "state"),
    *("compare", "schedule_list", "schedule_get", "provider_list", "memory_list", "modules", "record_list"),
    *("record_search", "record_get", "record_history", "takeout", "device_list", "worker_list", "grant_audit"),
    *("grant_list", "sync_pull", "exposure", "forks", "funding", "decision", "connection_list"),
    *("entity_list", "entity_get"),
}
WITH_OAUTH = {"connection_set", "connection_remove"}
"""These need an authorization server, so tests/tools/oauth repeats them."""
ON_DEVICES = {
    "sync_push": "test_a_push_and_a_revocation_that_are_sent_twice_count_once",
    "grant_revoke": "test_a_push_and_a_revocation_that_are_sent_twice_count_once",
}
"""These need a second deployment, so these tests in tests/actors/sync repeat them."""
COMMANDS = {}
"""By verb, what makes a request for it that has an effect now. In this order, each finds what it needs."""

TOOLS = """
@tool
def pay() -> str:
    "Pay."
    record("pay")
    return "paid"

@tool(effect="read")
def look() -> str:
    "Look."
    return "seen"
"""
AGENTS = {
    "asker": "",
    "payer": 'tools.pay = "propose"',
    "spender": 'tools.look = "auto"',
    "lead": 'delegates.spender = "auto"',
    "faulty": "",
    "scribe": 'modules = ["todo"]\ntools.todo_create = "auto"\nmemory = true',
}
SCRIPTS = {
    "asker": lambda _: call(("ask", {"question": "Go on?"})),
    "payer": lambda _: call(("pay", {})),
    "spender": lambda _: call(("look", {})),
    "lead": lambda _: call(to("spender"), to("spender")),
    "faulty": lambda _: fail(400),
    "scribe": [call(("todo_create", {"title": "Milk"})), say("Done.")],
}


def command(*verbs, user="me", sets=None):
    """With `sets`, the verbs put that thing into a state. The last order to arrive counts, so only it is repeated."""

    def register(make):
        COMMANDS.update(dict.fromkeys(verbs, (make, user, sets)))

    return register


class World:
    def __init__(self, team, runtime, seed):
        self.team, self.deployment, self.chance, self.sent = team, runtime.deployment, random.Random(seed), []
        self.person, self.names, self.last = Person("zed", key_of_code(new_code())), itertools.count(), {}

    def name(self):
        return f"n{next(self.names)}"

    async def mission(self, agent, *, new=False, **more):
        """At rest. Most are used again, so that a repeat meets a later question, proposal or failure."""
        if new or agent not in self.last:
            self.last[agent] = (await self.team.submit(agent, id=self.name(), **more))["id"]
        return await self.team.until(lambda mission: not is_moving(mission), self.last[agent])

    async def made(self, verb):
        return (await self.send(verb))[1]

    def signed(self, value):
        return {"statement": to_builtins(self.person.state(value))}

    def spare(self, *, is_recovery):
        return items.Spare(key_of_code(new_code()).wrap(self.person.key, items.place_of_spare("zed")), is_recovery)

    async def send(self, verb):
        make, user, sets = COMMANDS[verb]
        fields = await make(self) | ({"key": self.name()} if verb in KEYED_VERBS else {})
        copies = 1 if verb == "device_claim" or sets else self.chance.choice((1, 2))
        replies = await asyncio.gather(*(self.team.request(verb, user, **fields) for _ in range(copies)))
        reply = next((each for each in replies if "id" in each or "error" not in each), None)
        assert reply is not None, (verb, replies)
        assert len({each.get("id") or each.get("record") for each in replies} - {None}) <= 1, verb
        if sets:
            await self.repeat([(verb, user, fields)])
            self.sent = [each for each in self.sent if COMMANDS[each[0]][2] != sets]
        self.sent.append((verb, user, fields))
        return fields, reply

    async def repeat(self, sent):
        before = await self.seen()
        for verb, user, fields in sent:
            reply = await self.team.request(verb, user, **fields)
            assert "id" in reply or reply.get("error", {}).get("code") != "internal", verb
            assert verb != "device_claim" or "error" in reply, "a pairing code works once"
            assert verb not in KEYED_VERBS or "id" in reply or "error" not in reply, (verb, reply)
        assert await self.seen() == before, sent

    async def seen(self):
        """All that commands change, once nothing moves by itself."""
        ask = self.team.request

        async def at_rest():
            missions = (await ask("list", limit=1000))["missions"]
            schedules = [await ask("schedule_get", id=s["schedule"]) for s in (await ask("schedule_list"))["schedules"]]
            runs = {run["outcome"] for each in schedules for run in each["history"]}
            if runs & {"queued", "running"} or any(map(is_moving, missions)):
                return None
            return [{**each, "updated": None} for each in missions], schedules

        return [
            await eventually(at_rest),
            self.team.ledger,
            await ask("record_list", module="todo"),
            await ask("memory_list"),
            await ask("entity_list"),
            await ask("memory_notes", agent="scribe"),
            await ask("provider_list"),
            (found := await Uploads(self.deployment.streams, self.deployment.keys).find("me", "u")) and found.file,
            (await ask("device_list", "zed")).get("devices"),
            bool(await self.deployment.streams.last(subjects.SYNC, subjects.sync("zed", "spare.pairing"))),
        ]


def is_moving(mission):
    parents = {task["parent"] for task in mission["tasks"]}
    busy = [task for task in mission["tasks"] if task["state"] in ("submitted", "working")]
    return any(task["id"] not in parents for task in busy) or (mission["agent"] == "lead" and len(mission["tasks"]) < 3)


@command("submit")
async def _(world):
    return {"id": world.name(), "agent": "scribe", "objective": "Go."}


@command("upload", sets="upload")
async def _(world):
    return {"id": "u", "name": world.name(), "data": "eA=="}


@command("upload_cancel", sets="upload")
async def _(world):
    return {"id": (await world.made("upload"))["upload"]}


@command("answer")
async def _(world):
    mission = await world.mission("asker")
    return {"id": mission["id"], "question": mission["questions"][0]["id"], "text": "yes"}


@command("approve", "reject")
async def _(world):
    mission = await world.mission("payer")
    return {"id": mission["id"], "proposal": mission["proposals"][-1]["id"]}


@command("top_up")
async def _(world):
    mission = await world.mission(world.chance.choice(("spender", "lead")), limits={"steps": 1, "on_budget": "wait"})
    return {"id": mission["id"], "steps": world.chance.randint(1, 2)}


@command("retry")
async def _(world):
    return {"id": (await world.mission("faulty"))["id"], "tokens": world.chance.choice((0, 5))}


@command("cancel")
async def _(world):
    await world.mission("asker")
    return {"id": world.last.pop("asker")}


@command("fork")
async def _(world):
    return {"id": (await world.mission("scribe"))["id"], "at": 1}


@command("undo")
async def _(world):
    id = (await world.mission("scribe", new=True))["id"]
    return {"id": id, "apply": [each["token"] for each in (await world.team.request("undo", id=id))["actions"]]}


@command("erase")
async def _(world):
    await world.mission("scribe", new=True)
    return {"id": world.last.pop("scribe")}


@command("record_create")
async def _(world):
    return {"module": "todo", "values": {"title": world.name()}}


@command("record_update")
async def _(world):
    if "record" not in world.last:
        world.last["record"] = (await world.made("record_create"))["record"]
    return {"record": world.last["record"], "values": {"title": world.name()}}


@command("record_delete")
async def _(world):
    return {"record": (await world.made("record_create"))["record"]}


@command("memory_notes")
async def _(world):
    return {"agent": "scribe", "text": world.name()}


@command("memory_forget")
async def _(world):
    memory = Memory(f"{next(world.names):032x}", "scribe", "Likes tea.")
    await keep(world.deployment, "me", MEMORIES, memory, Author(SYSTEM))
    return {"id": memory.id}


@command("entity_forget")
async def _(world):
    passage = {"text": "In Oslo.", "mentions": [{"spelling": "Oslo", "name": "Oslo", "kind": "place"}]}
    values = {"v": 1, "url": world.name(), "title": "", "agent": "scribe", "passages": [passage]}
    await world.deployment.records.write(
        RecordId("me", ENTITIES, world.name()), "read", Author(SYSTEM), lambda _: values
    )
    return {"url": values["url"]}


@command("schedule_add")
async def _(world):
    return {"id": world.name(), "agent": "scribe", "objective": "Go.", "webhook": True}


@command("schedule_edit")
async def _(world):
    return {"id": (await world.made("schedule_add"))["schedule"], "objective": world.name()}


@command("schedule_run")
async def _(world):
    return {"id": (await world.made("schedule_add"))["schedule"]}


@command("schedule_pause", "schedule_resume", sets="schedule")
async def _(world):
    if "schedule" not in world.last:
        world.last["schedule"] = (await world.made("schedule_add"))["schedule"]
    return {"id": world.last["schedule"]}


@command("schedule_remove")
async def _(world):
    id = (await world.made("schedule_add"))["schedule"]
    world.sent = [each for each in world.sent if each[2].get("id") != id]  # Its key went with it.
    return {"id": id}


@command("provider_set", sets="provider")
async def _(world):
    return {"provider": "brave", "key": f"a-key-of-{world.name()}", "uses": []}


@command("provider_remove", sets="provider")
async def _(world):
    await world.send("provider_set")
    return {"provider": "brave"}


@command("device_enrol", user="zed", sets="person")
async def _(world):
    return {"identity": to_builtins(world.person.identity), **world.signed(world.spare(is_recovery=True))}


@command("sync_hello", user="zed")
async def _(world):
    world.last["voucher"] = voucher = items.Voucher("laptop", (world.chance.randbytes(32),))
    return {"identity": to_builtins(world.person.identity), **world.signed(voucher)}


@command("device_unpair", user="zed")
async def _(world):
    await world.send("sync_hello")
    return world.signed(items.Unpairing(world.last["voucher"].device))


@command("device_pair", user="zed")
async def _(world):
    world.last["spare"] = spare = world.spare(is_recovery=False)
    return world.signed(spare)


@command("device_claim", user="zed")
async def _(world):
    await world.send("device_pair")
    return {"key": world.last["spare"].sealed.key}


@command("device_erase", user="zed", sets="person")
async def _(world):
    return world.signed(items.Erasure("user"))


def test_every_verb_is_a_read_or_is_repeated():
    assert sorted([*READS, *COMMANDS, *ON_DEVICES, *WITH_OAUTH]) == sorted(VERBS)
    tests = "".join(file.read_text() for file in ROOT.glob("tests/actors/sync/test_*.py"))
    assert all(f"def {name}(" in tests for name in ON_DEVICES.values())


def test_the_clients_send_a_key_with_every_verb_that_takes_one():
    taking = {name for name, verb in VERBS.items() if "key" in verb.request.__struct_fields__}
    assert taking - {"provider_set", "device_claim"} == {*KEYED_VERBS}  # Theirs are keys of another kind.
    listed = re.search(
        r"KEYED_VERBS = \[(.*?)\]", (ROOT / "gateway/console/static/lib/verbs.js").read_text(), re.DOTALL
    )
    assert {*re.findall(r"\w+", listed[1])} == {*KEYED_VERBS}


@pytest.mark.parametrize("seed", [1])
async def test_a_command_that_is_sent_twice_has_the_effect_of_one(team, monkeypatch, seed):
    monkeypatch.setattr(erasure, "CACHE_SECONDS", 0)
    team.configure(AGENTS, TOOLS, "[research.providers.brave]\nwho = ['*']")
    team.scripts = SCRIPTS
    world = World(team, await team.here(), seed)
    await team.here(worker=False)
    *most, last = COMMANDS
    again = [*KEYED_VERBS, "top_up", "retry", "answer", "approve", "record_update", "memory_notes", "schedule_pause"]
    for verb in [*most, *world.chance.sample(again, len(again))]:
        await world.send(verb)
        if world.chance.random() < 0.25:
            await world.repeat(world.chance.sample(world.sent, min(5, len(world.sent))))
    await world.repeat(world.sent)
    await world.send(last)
