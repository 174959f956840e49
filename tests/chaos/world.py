"""All the parts of a fault run, started in a folder that keeps their logs and stores."""

import asyncio
import collections
import contextlib

from chaos.bait import Bait
from chaos.cluster import Cluster
from chaos.ledger import Ledger
from chaos.model import Model
from chaos.processes import Service
from chaos.workload import configuration


class World:
    def __init__(self, folder, cluster, model, workers, serves):
        self.folder, self.cluster, self.model, self.workers, self.serves = folder, cluster, model, workers, serves
        self.ledger, self.bait = Ledger(folder / "ledger"), Bait(folder)
        self.brokers, self.clusters, self.models, self.services = cluster.brokers, [cluster], [model], workers + serves
        self.locks = collections.defaultdict(asyncio.Lock)
        self.batches_hit = collections.Counter()


@contextlib.asynccontextmanager
async def started(folder, binary, without, kinds):
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        cluster, model = await enter(Cluster(folder, binary)), await enter(Model(folder / "model.log"))
        (folder / "remit.toml").write_text(configuration(model.base_url, kinds))
        workers = [await enter(Service(f"worker-{n}", folder, *await cluster.entrance(), without)) for n in range(3)]
        serves = [await enter(Service(f"serve-{n}", folder, *await cluster.entrance())) for n in range(2)]
        async with asyncio.timeout(90):
            await asyncio.gather(*(service.ready() for service in workers + serves))
        yield World(folder, cluster, model, workers, serves)
