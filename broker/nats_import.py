"""Imports nats-py without aiohttp, which it needs only for WebSockets and which takes longer to load than it does."""

import importlib
import sys
from typing import Any

from ..base.imports import import_without


class _OnFirstUse:
    """Stands in for a module, and imports it when one of its names is first needed."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self._module), name)


def import_nats() -> None:
    """Does nothing if nats-py or aiohttp is loaded already. Addresses with ws:// and wss:// work either way."""
    if "nats" in sys.modules or "aiohttp" in sys.modules:
        return
    transport = import_without("nats.aio.transport", "aiohttp")
    vars(transport).update(aiohttp=_OnFirstUse("aiohttp"), multidict=_OnFirstUse("multidict"))
