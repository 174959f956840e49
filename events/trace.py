"""W3C trace context. Below a mission's root every span id is derived, so any process can name any span."""

import hashlib
import os
import re

from .task import Task

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-.*)?")
_TRACESTATE = re.compile(r"[ -~]{0,512}")


def begin_trace(traceparent: str, tracestate: str) -> tuple[str, str, str]:
    """Return a root task's traceparent, parent span and trace state. An unusable header starts a new trace."""
    span = os.urandom(8).hex()
    if (given := _TRACEPARENT.fullmatch(traceparent.strip().lower())) is None:
        return f"00-{os.urandom(16).hex()}-{span}-01", "", ""
    state = tracestate.strip() if _TRACESTATE.fullmatch(tracestate) else ""
    return f"00-{given[1]}-{span}-{int(given[3], 16) & 1:02x}", given[2], state


def span_id(task: Task, name: str) -> str:
    """Derive the id of the span called `name` directly below the task's own."""
    return hashlib.sha256(f"{task.span_id} {name}".encode()).hexdigest()[:16]


def call_span(task: Task, call: str, attempt: int) -> str:
    """Derive the span id of one attempt at running a tool."""
    return span_id(task, f"call {call} {attempt}")


def traceparent(task: Task, span: str) -> str:
    return f"00-{task.trace_id}-{span}-{task.start.trace[53:]}"
