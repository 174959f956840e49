"""Three nats-servers that sync each write. Every connection to or between them passes a `Link`."""

import asyncio
import contextlib
import itertools
import json
import socket

import nats
from chaos.proxy import Link
from support.nats_server import NatsServer

from remit.broker.connection.address import ServerAddress
from remit.broker.connection.connect import connect


class Broker(NatsServer):
    route_port = None

    @property
    def name(self):
        return self.folder.name

    def start(self):
        self.route_port = self.port = None  # While it was down, another program may have taken them.
        super().start()
        (ports,) = self.folder.glob(f"*_{self.process.pid}.ports")
        self.route_port = int(json.loads(ports.read_text())["cluster"][0].rpartition(":")[2])
        return self

    def for_clients(self):
        return self.for_routes() and self.port

    def for_routes(self):
        return self.route_port if self.process and self.process.poll() is None else None


class Cluster:
    def __init__(self, folder, binary):
        self.brokers = [Broker(folder / f"broker-{n}", binary, jetstream="sync_interval: always") for n in range(3)]
        self._routes = {}
        self._stack = contextlib.AsyncExitStack()

    async def __aenter__(self):
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._stack.aclose)
            await self._start()
            stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    async def entrance(self):
        """A link to each broker, and the NATS_URL that names them."""
        links = [await self._link(broker.for_clients) for broker in self.brokers]
        return links, ",".join(f"nats://127.0.0.1:{link.port}" for link in links)

    def routes_of(self, broker):
        return [link for pair, link in self._routes.items() if broker in pair]

    async def api(self, operation, request=None):
        """A JetStream request, repeated until it is answered with something other than "not now"."""
        data = b"" if request is None else json.dumps(request).encode()
        while True:
            with contextlib.suppress(nats.errors.Error):
                answer = json.loads((await self.client.request(f"$JS.API.{operation}", data, timeout=2)).data)
                if answer.get("error", {}).get("code") != 503:
                    return answer
            await asyncio.sleep(0.1)

    async def _link(self, target):
        return await self._stack.enter_async_context(Link(target))

    async def _start(self):
        for source, target in itertools.permutations(self.brokers, 2):
            self._routes[source, target] = await self._link(target.for_routes)
        # Brokers tell each other and their clients where to connect, which would lead past the links.
        nowhere = self._stack.enter_context(socket.socket())
        nowhere.bind(("127.0.0.1", 0))
        for broker in self.brokers:
            routes = [f"nats://127.0.0.1:{link.port}" for pair, link in self._routes.items() if pair[0] is broker]
            unused = nowhere.getsockname()[1]
            broker.extra_config = (
                f'server_name: {broker.name}\ncluster {{ name: chaos, listen: "127.0.0.1:-1", '
                f'advertise: "127.0.0.1:{unused}", no_advertise: true, routes: {json.dumps(routes)} }}'
            )
            self._stack.callback(broker.kill)
            await asyncio.to_thread(broker.start)
        _, self.url = await self.entrance()
        self.client = await connect(ServerAddress.from_url(self.url), name="chaos", forever=True)
        self._stack.push_async_callback(self.client.close)
        probe = {"name": "PROBE", "num_replicas": 3}
        async with asyncio.timeout(60):
            while "error" in await self.api("STREAM.CREATE.PROBE", probe):
                await asyncio.sleep(0.2)
            await self.api("STREAM.DELETE.PROBE")
