"""What `up`, `worker` and `serve` share: the `--http` option, and running until a signal comes."""

from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import click
import structlog

from ..runtime import stopping
from ..runtime.stopping import collect_rarely, until_signalled

log = structlog.get_logger()


def parse_endpoint(_context: object, _option: object, text: str | None) -> tuple[str, int] | None:
    if text is None:
        return None
    host, _, port = text.strip().lower().removeprefix("http://").rstrip("/").rpartition(":")
    if not (port.isdecimal() and len(port) <= 5 and int(port) < 2**16):
        raise click.BadParameter(f"{text!r} is not HOST:PORT, such as 127.0.0.1:7420")
    return host.strip("[]") or "127.0.0.1", int(port)


http_option = click.option(
    "--http",
    metavar="HOST:PORT",
    callback=parse_endpoint,
    help="Where to listen.  [default: 127.0.0.1:7420, or a free port if that is taken]",
)


def run_service(service: Coroutine[Any, Any, None]) -> None:
    with suppress(KeyboardInterrupt):  # A signal during the start is a stop like any other.
        stopping.run(service)


async def until_stopped() -> None:
    collect_rarely()
    await until_signalled()
    log.info("stopping; a second signal stops at once")
