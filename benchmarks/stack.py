"""Remit as users run it: nats-servers that sync each write, and separate worker and `serve` processes."""

import asyncio
import contextlib
import json
import os
import socket
import sys
import tempfile
from pathlib import Path

import nats
import psutil

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.nats_server import NatsServer
from support.team import Team


@contextlib.asynccontextmanager
async def stack(nodes=1):
    """Gives a team whose `brokers` are one server, or a cluster with a replica on each. Clients use the first."""
    for name in [name for name in os.environ if name.startswith(("NATS_", "OTEL_"))]:
        del os.environ[name]
    os.environ["REMIT_REPLICAS"] = str(nodes)
    with tempfile.TemporaryDirectory(prefix="remit-benchmark-") as folder, contextlib.ExitStack() as running:
        binary = os.environ.get("REMIT_NATS_SERVER_NEWEST")
        brokers = [
            running.enter_context(NatsServer(Path(folder) / f"nats-{n}", binary, settings, "sync_interval: always"))
            for n, settings in enumerate(_cluster_settings(nodes) if nodes > 1 else [""])
        ]
        async with Team(brokers[0], folder, show_logs=False) as team:
            team.brokers = brokers
            if nodes > 1:
                await _until_formed(team.nats, nodes)
            yield team


def cpu_seconds(team):
    """The CPU time so far of the team's workers, its `serve` and its brokers, each with the processes it started."""

    def named(command):
        return [each.process.pid for each in team.processes if each.log.name.startswith(command)]

    pids = {"worker": named("worker"), "serve": named("serve"), "brokers": [each.process.pid for each in team.brokers]}
    return {kind: sum(map(_with_children, each)) for kind, each in pids.items()}


def _with_children(pid):
    root, total = psutil.Process(pid), 0
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def _cluster_settings(nodes):
    with contextlib.ExitStack() as held:
        ports = [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(nodes)]
    routes = json.dumps([f"nats://127.0.0.1:{port}" for port in ports])
    return [
        f'server_name: n{n}\ncluster {{ name: benchmark, listen: "127.0.0.1:{port}", routes: {routes} }}'
        for n, port in enumerate(ports)
    ]


async def _until_formed(client, nodes):
    """Waits until a stream can have a replica on every server."""
    streams = client.jetstream(timeout=2)
    async with asyncio.timeout(60):
        while True:
            with contextlib.suppress(nats.errors.Error):
                await streams.add_stream(name="PROBE", num_replicas=nodes)
                await streams.delete_stream("PROBE")
                return
            await asyncio.sleep(0.2)
