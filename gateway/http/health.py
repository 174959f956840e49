"""`/healthz`, `/readyz` and `/metrics`, for `serve` and for a worker's port."""

import asyncio
import hmac
import os
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from aiohttp import web

from ...base.errors import RemitError
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.jetstream.backlog import backlog
from ...broker.stores.tokens import Tokens
from ...telemetry import metrics
from ...telemetry.metrics import Metric
from .access import add_safe_headers, bearer, guard, public, signs_in, token_in
from .listening import listening

if TYPE_CHECKING:
    from ...projections.views import Views

Series = dict[Metric, Mapping[tuple[str, ...], float]]

_BROKER = Metric("remit_broker_up", "Whether the broker answered this scrape.")
_DEPTH = Metric("remit_queue_depth", "Messages that nobody has taken yet.", ("queue", "agent"))
_AGE = Metric("remit_queue_age_seconds", "How long the oldest of them has waited.", ("queue", "agent"))
_LAG = Metric("remit_projection_lag_commits", "Commits that this process's views have yet to take in.")
_WAITING = Metric("remit_waiting_missions", "Missions that wait for a person's decision.")
_BROKER_SECONDS = 3


def operation_routes(
    deployment: Deployment, tokens: Tokens, is_ready: Callable[[], bool], views: "Views | None" = None
) -> list[web.RouteDef]:
    @public
    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    @public
    async def readiness(_: web.Request) -> web.Response:
        return web.Response(text="ready\n") if is_ready() else web.Response(text="not ready\n", status=503)

    @signs_in
    async def scrape(request: web.Request) -> web.Response:
        # A secret of its own neither expires nor needs the broker, and opens nothing else.
        secret = os.environ.get("REMIT_METRICS_TOKEN", "").strip().encode(errors="replace")
        if not (secret and hmac.compare_digest(secret, token_in(request).encode(errors="replace"))):
            await bearer(request, tokens)
        gauges: Series = {_BROKER: {(): 0}}
        with suppress(TimeoutError, RemitError):
            async with asyncio.timeout(_BROKER_SECONDS):
                gauges = await _gauges(deployment, views)
        return web.Response(body=_exposed(gauges), headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    return [web.get("/healthz", health), web.get("/readyz", readiness), web.get("/metrics", scrape)]


@asynccontextmanager
async def worker_port(deployment: Deployment, http: tuple[str, int]) -> AsyncGenerator[str]:
    """Serve a worker's health and metrics. Enter it after the worker has started, and leave it before it stops."""
    tokens = deployment.tokens
    application = web.Application(middlewares=[guard(tokens)])
    application.on_response_prepare.append(add_safe_headers)
    application.add_routes(operation_routes(deployment, tokens, lambda: deployment.streams.connection.is_connected))
    async with listening(application, http) as url:
        yield url


async def _gauges(deployment: Deployment, views: "Views | None") -> Series:
    queues = {("intake", ""): (subjects.MISSIONS, "remit", ">"), ("control", ""): (subjects.CONTROL, "remit", ">")}
    for card in await deployment.directory.recent_cards():
        queues["work", card.name] = (subjects.WORK, card.name, subjects.work(card.name))
    found = await asyncio.gather(*(backlog(deployment.streams, *queue) for queue in queues.values()))
    depths, ages = (dict(zip(queues, column, strict=True)) for column in zip(*found, strict=True))
    gauges: Series = {_BROKER: {(): 1}, _DEPTH: depths, _AGE: ages}
    if views:
        lag, waiting = await views.standing()
        gauges |= {_LAG: {(): lag}, _WAITING: {(): waiting}}
    return gauges


def _exposed(gauges: Series) -> bytes:
    from prometheus_client import generate_latest
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
    from prometheus_client.core import Metric as Family
    from prometheus_client.registry import Collector

    class Everything(Collector):
        def collect(self) -> Iterator[Family]:
            for kind, series in ((CounterMetricFamily, metrics.counts), (GaugeMetricFamily, gauges)):
                for metric, values in series.items():
                    family = kind(metric.name, metric.help, labels=metric.labels)
                    for labels, value in values.items():
                        family.add_metric(labels, value)
                    yield family

    return generate_latest(Everything())
