"""Scores a run with Python: the user's checks, and those that are built in."""

import asyncio
import inspect
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import json

from ...base.errors import RemitError, suggestion
from ...base.json import parse_answer
from ...base.text import quoted
from ...tools.loading import load_source
from ...tools.threads import run_in_thread
from .trial import Trial

Scorer = Callable[[Trial], Any]
CHECK_SECONDS = 60


class Score(NamedTuple):
    """From 0 to 1, with why it is not 1. None where the check or the judge broke, which is no verdict."""

    value: float | None
    reason: str = ""


def load_checks(references: Sequence[str]) -> dict[str, Scorer]:
    """Import each `FILE:FUNCTION`, or of each `FILE` the functions whose names begin with `check_`."""
    checks: dict[str, Scorer] = {}
    for reference in references:
        source, _, name = (part.strip() for part in reference.partition(":"))
        module, _ = load_source(source, Path.cwd())
        found = {key: value for key, value in vars(module).items() if inspect.isfunction(value)}
        if name and name not in found:
            raise RemitError("config", f"{source} has no function {quoted(name)}; {suggestion(name, found)}")
        if not (names := [name] if name else [key for key in found if key.startswith("check_")]):
            raise RemitError(
                "config", f"{source} has no function whose name begins with check_; name one: {source}:NAME"
            )
        for each in names:
            try:
                inspect.signature(found[each]).bind(None)
            except TypeError:
                raise RemitError("config", f"{source}: the check {each} must take one argument, the trial") from None
            if checks.setdefault(each, found[each]) is not found[each]:
                raise RemitError("config", f"two checks are named {each}; rename one")
    return checks


async def score_with(check: Scorer, trial: Trial) -> Score:
    """A check returns a truth value or a number, or it asserts and returns nothing."""
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            value = await (check(trial) if inspect.iscoroutinefunction(check) else run_in_thread(lambda: check(trial)))
    except AssertionError as error:
        return Score(0, str(error))
    except (Exception, SystemExit) as error:
        # A check may count on an answer. Where there is none, that is the run's failure and not the check's.
        return Score(None if trial.state == "completed" else 0, f"it raised {type(error).__name__}: {error}")
    if value is None:
        # Otherwise `return re.search(...)` would pass when it finds nothing.
        return Score(1) if _asserts(check) else Score(0, "it returned None")
    if isinstance(value, re.Match) or (isinstance(value, Real) and 0 <= float(value) <= 1):
        return Score(1 if isinstance(value, re.Match) else float(value))
    return Score(None, f"it returned {quoted(repr(value))}, and not True, False or a number from 0 to 1")


def _asserts(check: Scorer) -> bool:
    """Whether no `return` in the function gives a value. Without its source, that is assumed."""
    with suppress(OSError):
        return re.search(r"^\s*return +(?!None\b)\S", inspect.getsource(check), re.MULTILINE) is None
    return True


def completed(trial: Trial) -> Score:
    return Score(1) if trial.state == "completed" else Score(0, trial.error or trial.state)


def expected(trial: Trial) -> Score:
    """Text is to be in the answer, as whole words. An object is to be part of the answer's data."""
    wanted = trial.expected
    if isinstance(wanted, str) and wanted.lstrip().startswith(("{", "[")):
        with suppress(RemitError):
            wanted = parse_answer(wanted, "it")
    data = trial.data
    if data is None:
        with suppress(RemitError):
            data = parse_answer(trial.text, "it")
    is_met = _is_part(wanted, data) or (not isinstance(wanted, dict) and _says(trial.text, wanted))
    return Score(1) if is_met else Score(0, f"expected {quoted(wanted)}")


def same_writes(trial: Trial) -> Score:
    """Whether the run makes the writes of the one before it. One with other arguments has no record, and so fails."""
    had, has = ([call for call in each.calls if call.is_write] for each in (trial.before or trial, trial))
    old, new = (Counter(call.tool for call in calls) for calls in (had, has))
    changes = [*(f"no longer calls {tool}" for tool in old - new), *(f"also calls {tool}" for tool in new - old)]
    old, new = (Counter(call.tool for call in calls if call.outcome == "error") for calls in (had, has))
    changes = changes or [f"calls {tool} with other arguments" for tool in new - old]
    return Score(0 if changes else 1, ", ".join(changes))


def _is_part(wanted: Any, data: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(data, dict):
        return all(name in data and _is_part(value, data[name]) for name, value in wanted.items())
    return wanted == data and isinstance(wanted, bool) == isinstance(data, bool)


def _says(text: str, wanted: Any) -> bool:
    if isinstance(wanted, list):
        return all(_says(text, each) for each in wanted)
    words = _plain(wanted if isinstance(wanted, str) else json.encode(wanted).decode())
    words = words.rstrip(".") or words
    start = r"(?<![a-z0-9])(?<!\d[.,])" if words[:1].isascii() and words[:1].isalnum() else ""
    end = r"(?![a-z0-9]|[.,]\d)" if words[-1:].isascii() and words[-1:].isalnum() else ""
    return re.search(start + re.escape(words) + end, _plain(text)) is not None


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
