"""Exports spans over OTLP. It is the only module that imports OpenTelemetry.

The SDK's exporters read the other OTEL_* variables themselves.
"""

import os
import threading
from importlib.metadata import version

import structlog
from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags, TraceState

from ..base.errors import RemitError
from ..events.task import Task
from .timeline import Span

log = structlog.get_logger()

CLOSE_SECONDS = 3
_DELAY_MILLIS = 200
"""Far below the SDK's five seconds, because what is queued is lost with a killed worker."""
_LARGE_SPANS_IN_BATCH = 64
"""Keeps a batch with content below the 4 MB that gRPC servers accept."""
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)


class Exporter:
    """Queues finished spans and sends them to a collector in batches, from a background thread."""

    def __init__(self, endpoint: str, protocol: str, *, large_spans: bool) -> None:
        release = version("remit")
        self._scope = InstrumentationScope("remit", release)
        ours = Resource.create({"service.name": "remit", "service.version": release, "process.pid": os.getpid()})
        self._resource = ours.merge(OTELResourceDetector().detect())
        try:
            self._sampler = TracerProvider(resource=self._resource, shutdown_on_exit=False).sampler
            self._processor = BatchSpanProcessor(
                _exporter_for(endpoint, protocol),
                schedule_delay_millis=_unless_set("OTEL_BSP_SCHEDULE_DELAY", _DELAY_MILLIS),
                max_export_batch_size=(
                    _unless_set("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", _LARGE_SPANS_IN_BATCH) if large_spans else None
                ),
            )
        except (ValueError, OSError, RuntimeError) as error:
            raise RemitError("config", f"cannot export traces with these OTEL_* settings: {error}") from None

    def samples(self, task: Task) -> bool:
        """Say whether a task is traced. Only the trace's flag and id count, so that every process decides alike."""
        if not int(task.start.trace[53:55], 16) & TraceFlags.SAMPLED:
            return False
        return self._sampler.should_sample(Context(), int(task.trace_id, 16), "").decision.is_sampled()

    def send(self, task: Task, span: Span) -> None:
        trace = int(task.trace_id, 16)
        state = TraceState.from_header([task.start.trace_state]) if task.start.trace_state else None
        from_caller = task.hop == 0 and span.id == task.span_id
        is_outside = span.operation == "chat" or span.attributes.get("gen_ai.provider.name") == "a2a"
        self._processor.on_end(
            ReadableSpan(
                span.name,
                SpanContext(trace, int(span.id, 16), False, _SAMPLED, state),
                SpanContext(trace, int(span.parent, 16), from_caller, _SAMPLED) if span.parent else None,
                self._resource,
                span.attributes,
                [Event(name, attributes, span.start * 1000) for name, attributes in span.events],
                kind=SpanKind.CLIENT if is_outside else SpanKind.INTERNAL,
                status=Status(StatusCode.ERROR if span.error else StatusCode.UNSET),
                start_time=span.start * 1000,
                end_time=span.end * 1000,
                instrumentation_scope=self._scope,
            )
        )

    def close(self) -> None:
        # The SDK's own shutdown waits half a minute for a collector that is away.
        closing = threading.Thread(target=self._processor.shutdown, daemon=True)
        closing.start()
        closing.join(CLOSE_SECONDS)
        if closing.is_alive():
            log.warning("the trace collector did not take the last spans in time")


def _unless_set(variable: str, value: int) -> int | None:
    return None if os.environ.get(variable, "").strip() else value


def _exporter_for(endpoint: str, protocol: str) -> SpanExporter:
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as OverGrpc

        return OverGrpc(endpoint)
    if protocol not in ("", "http/protobuf"):
        raise ValueError(f"the protocol is {protocol[:40]!r}; it must be 'http/protobuf' or 'grpc'")
    if not endpoint.lower().startswith(("http://", "https://")):
        raise ValueError("the endpoint must start with http:// or https://, unless the protocol is 'grpc'")
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as OverHttp

    is_complete = bool(os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "").strip())
    return OverHttp(endpoint if is_complete else f"{endpoint.rstrip('/')}/v1/traces")
