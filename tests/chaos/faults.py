"""The faults. Each strikes one part, lasts some seconds, and is mended."""

import asyncio
import contextlib
import signal
from functools import partial

import psutil
from chaos.workload import LEASE_SECONDS

_ELECTION_SECONDS = 4
"""The least that brokers wait before they replace a silent leader."""
_BATCH_SECONDS = 5


async def _in_mid_write(world, service):
    """Most moments are harmless, so a worker is struck just after one of its writes, if one comes soon."""
    seen = len(world.ledger.entries())
    for _ in range(100 if service.role == "worker" and not world.bait.is_laid else 0):
        if any(e["what"] == "wrote" and e["parent"] == service.process.pid for e in world.ledger.entries()[seen:]):
            return
        await asyncio.sleep(0.02)


async def end_service(how, world, service, seconds):
    await _in_mid_write(world, service)
    await service.end(how)
    world.bait.lift()
    await service.ready()


async def freeze_service(world, service, seconds):
    await _in_mid_write(world, service)
    service.freeze()
    world.bait.lift()
    await asyncio.sleep(LEASE_SECONDS + seconds / 2)
    service.thaw()


async def kill_tools(world, worker, seconds):
    await _in_mid_write(world, worker)
    _signal(worker.tool_processes(), signal.SIGKILL)
    world.bait.lift()


async def freeze_tools(world, worker, seconds):
    await _in_mid_write(world, worker)
    _signal(frozen := worker.tool_processes(), signal.SIGSTOP)
    world.bait.lift()
    await asyncio.sleep(LEASE_SECONDS + seconds / 2)
    _signal(frozen, signal.SIGCONT)


def _signal(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


async def end_brokers(how, brokers, seconds):
    await asyncio.gather(*(asyncio.to_thread(getattr(broker, how)) for broker in brokers))
    await asyncio.sleep(seconds / 2)
    await asyncio.gather(*(asyncio.to_thread(broker.start) for broker in brokers))


async def freeze_broker(world, broker, seconds):
    broker.freeze()
    await asyncio.sleep(_ELECTION_SECONDS + seconds)
    broker.thaw()


async def disturb(how, links, seconds):
    for link in links:
        if how == "cut":
            link.cut()
        elif how == "delay":
            link.delay = seconds / 10
        else:
            link.held = {"down"} if how == "deafen" else {"up", "down"}
    await asyncio.sleep(seconds)
    for link in links:
        if how == "deafen":
            link.cut()  # What was sent has been done, and its answers are lost.
        link.mend()


async def _in_mid_batch(world, name, links, *, whole):
    """Waits until one of the links has a batch under way, if one comes soon, and counts that."""
    catches = [link.catch_batch(whole=whole) for link in links]
    caught, _ = await asyncio.wait(catches, timeout=_BATCH_SECONDS, return_when=asyncio.FIRST_COMPLETED)
    world.batches_hit[name] += len(caught)
    for link in links:
        link.catch = None


async def cut_batch(name, world, worker, seconds):
    await _in_mid_batch(world, name, worker.links, whole=name == "lose_batch_answer")
    await asyncio.sleep(0.05)
    await disturb("cut", worker.links, seconds / 6)


async def kill_batch_leader(world, cluster, seconds):
    leader = (await cluster.api("STREAM.INFO.REMIT_LOG_0"))["cluster"].get("leader")
    broker = next((each for each in cluster.brokers if each.name == leader), cluster.brokers[0])
    links = [link for worker in world.workers if not world.locks[worker].locked() for link in worker.links]
    await _in_mid_batch(world, "kill_batch_leader", links, whole=True)
    broker.process.kill()
    for link in links:
        link.mend()
    await end_brokers("kill", [broker], seconds)


async def trouble_model(how, world, model, seconds):
    model.trouble = how
    await asyncio.sleep(seconds if how == "stall" else seconds / 3)
    model.trouble = None


async def refuse_writes(prefix, world, cluster, seconds):
    """With a limit on each message's size: a lowered limit on a stream's bytes would delete what it holds."""
    configs = [each["config"] for each in (await cluster.api("STREAM.LIST"))["streams"]]
    configs = [config for config in configs if config["name"].startswith(prefix)]

    async def update(config):
        while "error" in await cluster.api(f"STREAM.UPDATE.{config['name']}", config):
            await asyncio.sleep(0.2)

    await asyncio.gather(*(update(config | {"max_msg_size": 1}) for config in configs))
    await asyncio.sleep(seconds)
    await asyncio.gather(*(update(config | {"max_msg_size": -1}) for config in configs))


def _on_links(how):
    return lambda world, service, seconds: disturb(how, service.links, seconds)


def _on_routes(how):
    return lambda world, broker, seconds: disturb(how, world.cluster.routes_of(broker), _ELECTION_SECONDS + seconds)


FAULTS = {
    # name: (the part of the world it picks from, what it does)
    "kill_worker": ("workers", partial(end_service, signal.SIGKILL)),
    "freeze_worker": ("workers", freeze_service),
    "kill_tools": ("workers", kill_tools),
    "freeze_tools": ("workers", freeze_tools),
    "kill_broker": ("brokers", lambda world, broker, seconds: end_brokers("kill", [broker], seconds)),
    "kill_serve": ("serves", partial(end_service, signal.SIGKILL)),
    "refuse_journal": ("clusters", partial(refuse_writes, "REMIT_LOG_")),
    "lose_answers": ("services", _on_links("deafen")),
    "fail_model": ("models", partial(trouble_model, "refuse")),
    "restart_worker": ("workers", partial(end_service, signal.SIGTERM)),
    "restart_serve": ("serves", partial(end_service, signal.SIGTERM)),
    "freeze_serve": ("serves", freeze_service),
    "restart_broker": ("brokers", lambda world, broker, seconds: end_brokers("stop", [broker], seconds)),
    "freeze_broker": ("brokers", freeze_broker),
    "kill_cluster": ("clusters", lambda world, cluster, seconds: end_brokers("kill", cluster.brokers, seconds)),
    "isolate_broker": ("brokers", _on_routes("silence")),
    "cut_routes": ("brokers", _on_routes("cut")),
    "cut_link": ("services", _on_links("cut")),
    "silence_link": ("services", _on_links("silence")),
    "delay_link": ("services", _on_links("delay")),
    "stall_model": ("models", partial(trouble_model, "stall")),
    "break_model": ("models", partial(trouble_model, "break_off")),
    "tear_batch": ("workers", partial(cut_batch, "tear_batch")),
    "lose_batch_answer": ("workers", partial(cut_batch, "lose_batch_answer")),
    "kill_batch_leader": ("clusters", kill_batch_leader),
    "refuse_all": ("clusters", partial(refuse_writes, "")),
}


def plan(world, random, count, names):
    """(name, target, seconds). Every fault comes once before any comes again."""
    order = []
    while len(order) < count:
        order += random.sample(names, len(names))
    return [(name, random.choice(getattr(world, FAULTS[name][0])), random.uniform(1, 6)) for name in order[:count]]


@contextlib.asynccontextmanager
async def exclusively(world, target):
    """A process has one fault at a time, and so has the cluster."""
    async with world.locks[world.cluster if target in world.brokers else target]:
        yield
