"""A server and devices of the user `me`, each with its own broker, home and deployment key."""

import contextlib

from support.nats_server import NatsServer
from support.team import Team

from remit.actors.composition import build_worker
from remit.actors.grants.worker import granted_work
from remit.actors.runtime import open_runtime
from remit.actors.sync.device import Device
from remit.broker.connection.address import ServerAddress
from remit.broker.connection.connect import connect
from remit.broker.home import Home
from remit.broker.stores.records import Author
from remit.client.over_nats import NatsClient
from remit.config.loading import load_settings
from remit.events.ids import Actor, RecordId
from remit.gateway.serve import serving

ME = Author(Actor("user", "me", "Me"))


def todo(name):
    return RecordId("me", "todo", name)


class Fleet(contextlib.AsyncExitStack):
    """Around a `team`, which is the server."""

    def __init__(self, team, runtime=None):
        super().__init__()
        self.team, self.devices, self.made, self.runtime = team, [], 0, runtime

    async def __aenter__(self):
        if self.runtime is None:
            self.team.configure({})
            self.runtime = await self.team.here(worker=False)
        self.server = self.runtime.deployment
        connection = await connect(ServerAddress.from_url(self.team.server.url), name="device", forever=False)
        self.push_async_callback(connection.close)
        self.client = NatsClient(connection, "me", "remote")
        return self

    async def blank(self, runs=False, agent=""):
        """A team that is no device yet. With `runs`, it has `serve` and a worker for the agent `a`."""
        self.made += 1
        folder = self.team.folder / f"device-{self.made}"
        team = await self.enter_async_context(Team(self.enter_context(NatsServer(folder / "nats")), folder))
        settings, home = load_settings(team.configure({"a": agent})), Home(folder / "home")
        address = ServerAddress.from_url(team.server.url)
        runtime = await self.enter_async_context(open_runtime(address, home, settings, name="test"))
        if runs:
            await self.enter_async_context(build_worker(runtime, settings, ()))
            await self.enter_async_context(serving(runtime, home, ("127.0.0.1", 0), settings))
        team.runtime, team.deployment = runtime, runtime.deployment
        return team

    async def add(self, runs=False, agent=""):
        team = await self.blank(runs, agent)
        if self.devices:
            code = await self.devices[0].device.pair()
            team.device = await Device.join(team.deployment, self.client, "other", code, is_recovery=False)
        else:
            team.device, self.recovery = await Device.first(team.deployment, self.client, "first")
        self.devices.append(team)
        return team


async def edit(team, record, id, **values):
    return await team.deployment.records.write(todo(record), id, ME, lambda _: values)


async def load(team, record):
    return await team.deployment.records.load(todo(record))


@contextlib.asynccontextmanager
async def named_worker(team, runtime, name="night", config=None):
    """With the configuration of `team` as it is now. Gives its public identity."""
    async with (
        build_worker(runtime, load_settings(config or team.config), ()) as worker,
        granted_work(runtime, worker, Home(team.folder / name), name) as identity,
    ):
        yield identity
