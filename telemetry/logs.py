"""Log lines on stderr: readable on a terminal, JSON otherwise, and free of what people, models and tools wrote."""

import logging
import os
import sys
import threading
import traceback
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from ..base.errors import RemitError, suggestion
from ..base.stacks import facts_of

_LEVELS = {name: logging.getLevelNamesMapping()[name.upper()] for name in ("debug", "info", "warning", "error")}
_ALIASES = {"warn": "warning"}


def configure_logs(default_level: str = "info") -> None:
    """Set up this process's logging. REMIT_LOG_LEVEL overrides `default_level`; an unknown one is a RemitError."""
    level = _level(os.environ.get("REMIT_LOG_LEVEL", "").strip() or default_level)
    rendering: list[Processor] = (
        [_escape_controls, structlog.dev.ConsoleRenderer(colors=not os.environ.get("NO_COLOR"), sort_keys=False)]
        if sys.stderr.isatty()
        else [structlog.processors.JSONRenderer()]
    )
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            _describe_exception,
            *rendering,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        # Looked up for each line, because a live display replaces sys.stderr to keep its place on the screen.
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    # Below warnings, HTTP clients and the providers' SDKs log whole requests.
    logging.basicConfig(handlers=[_LibraryHandler(logging.WARNING)], level=logging.WARNING, force=True)
    sys.excepthook = lambda kind, error, stack: _log_uncaught(error)
    threading.excepthook = lambda failure: _log_uncaught(failure.exc_value)


def _level(name: str) -> int:
    if (level := _LEVELS.get(_ALIASES.get(name.lower(), name.lower()))) is None:
        raise RemitError("config", f"REMIT_LOG_LEVEL is {name[:40]!r}; {suggestion(name, _LEVELS)}")
    return level


def _log_uncaught(error: BaseException | None) -> None:
    if not isinstance(error, KeyboardInterrupt | SystemExit):
        structlog.get_logger().error("uncaught exception", exc_info=error)


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = logging.ERROR if record.levelno >= logging.ERROR else logging.WARNING
        words, facts = _own_words(record), {"logger": record.name, "exc_info": record.exc_info}
        if words is None:
            words, facts["place"] = "a message that may hold content", f"{record.pathname}:{record.lineno}"
        structlog.get_logger().log(level, words, **facts)


def _own_words(record: logging.LogRecord) -> str | None:
    """A library's message before values are filled in, or None if they may be in it already."""
    if record.name.startswith("opentelemetry.exporter"):
        return record.getMessage()  # Its values are the collector's address and answer.
    if not isinstance(record.msg, str):
        return type(record.msg).__name__
    first_line = record.msg.partition("\n")[0]
    if record.name == "asyncio":  # It writes a callback's arguments into the message itself.
        return first_line.partition("(")[0]
    # Only a literal in the calling code is sure to hold nothing that the program has read.
    is_literal = any(record.msg in frame.f_code.co_consts for frame, _ in traceback.walk_stack(None))
    return first_line if is_literal else None


def _describe_exception(_logger: Any, _method: str, event: EventDict) -> EventDict:
    """Replace an exception with its type and places, because its message and locals can quote content."""
    given = event.pop("exc_info", None)
    error = sys.exception() if given is True else given[1] if isinstance(given, tuple) else given
    if isinstance(error, BaseException):
        event.update(facts_of(error))
    return {
        key: type(value).__qualname__ if isinstance(value, BaseException) else value for key, value in event.items()
    }


def _escape_controls(_logger: Any, _method: str, event: EventDict) -> EventDict:
    if isinstance(stack := event.get("stack"), list):
        # The console renderer prints this key on lines of its own.
        lines = [f"  {place}" for place in stack]
        for cause in event.pop("causes", ()):
            lines += [f"from {cause['error']}", *(f"  {place}" for place in cause["stack"])]
        return _printable_values(event) | {"stack": "\n".join(map(_printable, lines))}
    return _printable_values(event)


def _printable_values(event: EventDict) -> dict[str, Any]:
    return {key: _printable(value) if isinstance(value, str) else value for key, value in event.items()}


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
