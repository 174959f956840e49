"""Random trees under crashes and redeliveries. What must hold is worked out here anew, from the journal's events."""

import asyncio
import contextlib
import json
import random
from collections import Counter

import pytest
from support.model_server import call, say, to
from support.team import FINAL, KEY, eventually

from remit.actors.composition import build_worker
from remit.actors.runtime import open_runtime
from remit.broker.connection.address import ServerAddress
from remit.broker.home import Home
from remit.config.loading import load_settings
from remit.events import types as e
from remit.events.ids import TaskId

AGENTS = list("abcdef")
EFFECTS = {"r1": "read", "r2": "read", "w1": "idempotent", "w2": "idempotent"}
SCOPES = ["s1", "s2", "s3"]
TOOLS = "".join(
    f'@tool(effect="{effect}")\nasync def {name}(context: ToolContext):\n    "A tool."\n'
    f'    record(context.user, context.mission, context.task, "{name}", sorted(context.scopes))\n'
    for name, effect in EFFECTS.items()
)
EVERYTHING = {"agents": set(AGENTS), "tools": set(EFFECTS), "scopes": set(SCOPES)}
MISSIONS = 8


def some(rng, names):
    return sorted(rng.sample(sorted(names), rng.randint(len(names) - 2, len(names))))


def random_scope(rng):
    scope = {kind: some(rng, names) for kind, names in EVERYTHING.items() if rng.random() < 0.3}
    return scope | {"read_only": rng.random() < 0.15}


def within(rights, scope):
    narrower = {kind: names & set(scope.get(kind, names)) for kind, names in rights.items()}
    if scope.get("read_only"):
        narrower["tools"] = {tool for tool in narrower["tools"] if EFFECTS[tool] == "read"}
    return narrower


def model(seed):
    async def reply(request):
        steps = sum(message["role"] == "assistant" for message in request["messages"])
        rng = random.Random(f"{seed} {request['messages'][1]['content']} {steps}")
        await asyncio.sleep(rng.random() / 20)
        usage = (rng.randint(1, 400), rng.randint(1, 100))
        if steps >= rng.randint(1, 3):
            return say("Done.", usage)
        calls = [(rng.choice(list(EFFECTS)), {}) for _ in range(rng.randint(1, 3))]
        for _ in range(rng.randint(0, 4)):
            limits = {"hops": rng.randint(0, 9), "tokens": rng.randint(2000, 99_000), "tasks": rng.randint(1, 99)}
            calls.append(to(rng.choice(AGENTS), objective=str(rng.random()), scope=random_scope(rng), limits=limits))
        return call(*calls, usage=usage)

    return reply


class Crashable:
    """A worker whose connection is cut before it can hand anything back."""

    def __init__(self, team):
        self.team, self.stack = team, contextlib.AsyncExitStack()

    async def start(self):
        settings, home = load_settings(self.team.config), Home(self.team.folder / "home")
        home.write("deployment.key", KEY)
        address = ServerAddress.from_url(self.team.server.url)
        self.runtime = await self.stack.enter_async_context(open_runtime(address, home, settings, name="worker"))
        await self.stack.enter_async_context(build_worker(self.runtime, settings))
        return self

    async def crash(self):
        await self.runtime.connection.close()
        return asyncio.create_task(self.stack.aclose())


async def redeliver(team, rng):
    """Stores a third of all internal messages a second time, a little later and without their ids."""
    copies = set()

    async def copy(message, delay):
        await asyncio.sleep(delay)
        await team.nats.publish(message.subject, message.data)

    async def seen(message):
        if message.headers and rng.random() < 0.3:
            copies.add(asyncio.create_task(copy(message, rng.random() / 2)))

    for subject in ("remit.agent.*.work", "remit.agent.*.control", "remit.turn.*"):
        await team.nats.subscribe(subject, cb=seen)
    return copies


async def read_tree(deployment, id):
    """Each event of the mission as (task, event), in the order they were stored."""
    key, found, tasks = await deployment.keys.for_mission(id.user, id.mission), [], ["t1"]
    for task in tasks:
        for entry in await deployment.journal.read(id.relative(task), key):
            found += [(entry.head.sequence, n, task, event) for n, event in enumerate(entry.events)]
            tasks += [event.child for event in entry.events if isinstance(event, e.TaskDelegated)]
    return [(task, event) for *_, task, event in sorted(found)]


def check_tree(events, limits, rights):
    """Returns each task's rights."""
    rights, replies, spent, reserved, ends = {"t1": rights}, {}, Counter(), {}, Counter()
    left = {"t1": limits["tokens"]}
    for task, event in events:
        match event:
            case e.TaskStarted():
                assert task.count("-") <= limits["hops"]
                assert task == "t1" or event.agent in rights[task.rpartition("-")[0]]["agents"]
            case e.ModelRequested():
                reserved[task] = Counter(tokens=event.reserved, cost=event.cost)
                total = sum(reserved.values(), spent)
                assert total["tokens"] <= limits["tokens"] and total["cost"] <= limits["cost"] * 10**6
            case e.ModelReplied():
                del reserved[task]
                replies[task] = event.content
                spent += Counter(tokens=event.usage.tokens, cost=event.cost)
                left[task] -= event.usage.tokens
            case e.ModelFailed():
                left[task] -= reserved[task]["tokens"]
                spent += reserved.pop(task)
            case e.TaskDelegated():
                asked = json.loads(replies[task].calls[int(event.call.partition(".")[2]) - 1].arguments)
                rights[event.child] = within(rights[task], asked["scope"])
                left[event.child] = event.limits.tokens
                left[task] -= event.limits.tokens
            case e.DelegationEnded():
                left[task] += left[event.child]
                ends[event.child, "returned"] += 1
            case e.TaskEnded():
                ends[task, "ended"] += 1
        assert left[task] >= reserved.get(task, Counter())["tokens"]
    assert len(rights) <= limits["tasks"]
    assert list(ends.values()) == [1] * (2 * len(rights) - 1)
    return rights


@pytest.mark.parametrize("seed", range(4))
async def test_no_reservation_passes_a_budget_no_hop_the_limit_and_no_right_widens(team, seed):
    rng = random.Random(seed)
    granted = {kind: some(rng, names) for kind, names in EVERYTHING.items()}
    table = 'default_policy = "auto"\n' + "".join(f'delegates.{name} = "auto"\n' for name in AGENTS)
    user = "[users.me]\n" + "".join(f"{kind} = {names}\n" for kind, names in granted.items())
    prices = "input_price = 10\noutput_price = 30"
    team.configure(dict.fromkeys(AGENTS, table), TOOLS, user, model=prices, lease=0.5, stop=0)
    team.scripts = dict.fromkeys(AGENTS, model(seed))
    deployment = (await team.here(worker=False)).deployment
    workers, closing = [await Crashable(team).start() for _ in range(2)], []
    copies = await redeliver(team, rng)

    missions = {}
    for n in range(MISSIONS):
        limits = {"hops": rng.randint(1, 3), "tasks": rng.randint(3, 20), "tokens": rng.randint(3000, 60_000)}
        missions[f"m{n}"] = body = {"limits": limits | {"cost": rng.uniform(0.05, 0.6)}, "scope": random_scope(rng)}
        await team.publish(rng.choice(granted["agents"]), body | {"id": f"m{n}", "objective": f"Mission {n}"})
        await asyncio.sleep(rng.random() / 5)
        if n % 2:
            closing.append(await workers.pop(rng.randrange(2)).crash())
            workers.append(await Crashable(team).start())
    for id in missions:
        await team.until(lambda mission: all(task["state"] in FINAL for task in mission["tasks"]), id, seconds=60)
    await eventually(lambda: all(copy.done() for copy in copies))

    rights = {}
    for id, body in missions.items():
        ceiling = within(within(EVERYTHING, granted), body["scope"])
        rights[id] = check_tree(await read_tree(deployment, TaskId("me", id)), body["limits"], ceiling)
    for _, id, task, tool, scopes in team.ledger:
        assert tool in rights[id][task]["tools"] and set(scopes) <= rights[id][task]["scopes"]
    assert team.ledger and sum(map(len, rights.values())) > MISSIONS
    await asyncio.gather(*closing, *(worker.stack.aclose() for worker in workers))
