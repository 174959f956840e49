"""Sends the spans of each commit to an OTLP collector, where one is configured."""

import os
from typing import TYPE_CHECKING

import structlog

from ..base.errors import RemitError
from ..events.change import Change
from ..events.ids import Actor
from .content import ATTRIBUTE_BYTES
from .timeline import spans_of

if TYPE_CHECKING:
    from .otlp import Exporter

log = structlog.get_logger()

_SWITCH = {"true": True, "1": True, "yes": True, "on": True, "false": False, "0": False, "no": False, "off": False}


class Tracer:
    """Turns each commit into spans for the collector. Without an exporter it does nothing."""

    def __init__(self, exporter: "Exporter | None" = None, *, content_bytes: int = 0) -> None:
        self._exporter = exporter
        self._content_bytes = content_bytes

    @classmethod
    def from_environment(cls) -> "Tracer":
        """Make a tracer from the OTEL_* variables. Raises RemitError "config" for a setting that cannot work."""
        endpoint = _otlp_setting("ENDPOINT")
        exporters = [name.strip() for name in (_setting("OTEL_TRACES_EXPORTER").lower() or "otlp").split(",")]
        if not endpoint or "otlp" not in exporters or _setting("OTEL_SDK_DISABLED").lower() == "true":
            return cls()
        switch = _setting("REMIT_TRACE_CONTENT") or "false"
        if (content := _SWITCH.get(switch.lower())) is None:
            raise RemitError("config", f"REMIT_TRACE_CONTENT is {switch[:40]!r}; it must be true or false")
        from .otlp import Exporter  # OpenTelemetry costs start-up time and memory.

        exporter = Exporter(endpoint, _otlp_setting("PROTOCOL").lower(), large_spans=content)
        limit = _setting("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT") or _setting("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT")
        return cls(exporter, content_bytes=(int(limit) if limit.isdecimal() else ATTRIBUTE_BYTES) if content else 0)

    def committed(self, change: Change, actor: Actor) -> None:
        """Queues the spans that this commit ends. Never raises, and never waits for the collector."""
        if self._exporter is None:
            return
        try:
            if self._exporter.samples(change.task):
                for span in spans_of(change, actor, content_bytes=self._content_bytes):
                    self._exporter.send(change.task, span)
        except Exception:
            log.exception("the spans of a commit were lost")

    def close(self) -> None:
        """Sends what is queued, blocking for a few seconds at most."""
        exporter, self._exporter = self._exporter, None
        if exporter:
            exporter.close()


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip()


def _otlp_setting(name: str) -> str:
    return _setting(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _setting(f"OTEL_EXPORTER_OTLP_{name}")
