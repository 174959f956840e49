"""One run of an agent's code, from the top: it is suspended at each operation, and handed results step by step."""

import asyncio
import dataclasses
import inspect
import sys
import traceback
import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from types import MappingProxyType
from typing import Any, cast

from msgspec import json, to_builtins
from msgspec.structs import replace

from ...base.stacks import facts_of
from ..context import ToolContext, valid_unicode
from ..output import ToolOutput, to_output
from ..threads import run_guarded
from . import exchange as x
from .adapters import adapter_for
from .deps import make_deps
from .operations import Operations, RunOperation, key_of_call, running_tool
from .prompts import Draft, PromptWriter
from .run import DetailedResult, Run, active_run, message_of
from .tracking import LostChangeError, Tracker

OpenContext = Callable[[], AbstractAsyncContextManager[ToolContext]]

STRAY_SECONDS = 2.0
"""How long a recorded operation may take to come, while the code waits for one that is not on record."""
_EARLY_SECONDS = 30.0
"""The same, while the code waits only for operations that are on record for later steps."""
_OWN = f"{Path(__file__).parents[1]}/"


class CodeSession:
    """Runs the code as a task of the current event loop, until it ends or is closed."""

    def __init__(self, start: x.RunStart, open_context: OpenContext) -> None:
        self._operations, self._prompts = Operations(), PromptWriter(start.opening, start.history)
        self._shared = {id(value) for value in list(vars(sys.modules[start.code[0]]).values())}
        self._tracker, self._order = Tracker(self._shared), 0
        self._restored: dict[tuple[str | int, ...], int] = {}
        """For each path in the tracked objects, the order of the last change that was put back."""
        self._ending: x.Progress | None = None
        self._running, self._is_closed = 0, False
        self._main = asyncio.create_task(self._run(start, open_context))

    async def _run(self, start: x.RunStart, open_context: OpenContext) -> None:
        try:
            async with open_context() as given:
                self._shared.add(id(given.shared))
                context = dataclasses.replace(given, state=cast(Any, MappingProxyType(given.state)))
                active_run.set(run := Run(start, context, self._operations, self._prompts, self._tracker))
                if start.deps:
                    run.deps = run.track(await make_deps(_found(start.deps), context))
                code = _found(start.code)
                result = await (adapter.run_agent(code, run) if (adapter := adapter_for(code)) else code(run))
                if (output := to_output("" if result is None else result)).files:
                    run.refuse("the answer holds a File; have a tool return it, which makes it an artifact")
                self._ending = x.Progress(answer=(output.text, not isinstance(result, str | None)))
        except BaseException as error:  # Also SystemExit, and a cancellation that the code caused itself.
            self._ending = x.Progress(failure=("code_failed", f"the agent's code raised {describe(error)}"))
        self._operations.changed.set()

    def close(self) -> None:
        """Cancel the code, once its tools have ended. They may use what it has opened."""
        self._is_closed = True
        if not self._running:
            self._main.cancel()
            self._operations.close()
            self._ending = self._ending or x.Progress(failure=("code_failed", "the run was stopped"))

    async def advance(self, request: x.Advance) -> x.Progress:
        facts = [*request.facts, *filter(None, [request.unfinished])]
        try:
            for at, fact in enumerate(facts):
                if (found := await self._match(fact, facts, at)) is None:
                    now = self._wanted()
                    if now.failure and now.failure[0] == "ungoverned":
                        return now
                    return replace(now, departs_at=(fact.step, isinstance(fact, x.Called)))
                if isinstance(fact, x.Replied):
                    self._take_reply(fact, found[0])
                    continue
                self._restore(fact, found)
                if fact is request.unfinished:
                    return x.Progress(operations=[each.number for each in found])
                self._take_results(fact, found)
            await self._until(lambda: bool(self._operations.awaited()), lambda: x.CODE_SECONDS)
            if not self._has_ended:
                await self._operations.settle()
            return self._wanted()
        except LostChangeError as error:
            problem = f"a tool's recorded change to {error} no longer fits the agent's objects"
            return x.Progress(failure=("departed", f"{problem}. Restore the code, then `remit retry`"))

    @property
    def _has_ended(self) -> bool:
        return bool(self._ending or self._operations.refused)

    async def _until(self, is_ready: Callable[[], bool], patience: Callable[[], float]) -> None:
        changed = self._operations.changed
        with suppress(TimeoutError):
            while not (is_ready() or self._has_ended):
                changed.clear()
                async with asyncio.timeout(patience()):
                    await changed.wait()

    async def _match(self, fact: x.Fact, facts: Sequence[x.Fact], at: int) -> list[RunOperation] | None:
        """Wait for the operations that a fact is about. None if the code does not come to them."""
        operations, keys = self._operations, _keys(fact)

        def patience() -> float:
            if not (awaited := operations.awaited()):
                return x.CODE_SECONDS
            wanted = {each.key for each in awaited}.difference(keys)
            for later in range(at + 1, len(facts)):
                if not wanted:
                    break
                wanted.difference_update(_keys(facts[later]))
            return STRAY_SECONDS if wanted else _EARLY_SECONDS

        await self._until(lambda: operations.find(keys) is not None, patience)
        if operations.refused or (found := operations.find(keys)) is None:
            return None
        if isinstance(fact, x.Replied) and not _has_system(found[0], fact):
            await operations.settle()
            return [each for each in operations.awaited() if each.key == keys[0] and _has_system(each, fact)] or found
        return found

    def _take_reply(self, fact: x.Replied, operation: RunOperation) -> None:
        assert isinstance(operation.wanted, Draft)
        self._prompts.replied(fact.step, operation.wanted, message_of(fact), fact.usage.output_tokens)
        self._operations.finish(operation, fact)

    def _restore(self, fact: x.Called, found: list[RunOperation]) -> None:
        """Make the changes of the calls that ran in an earlier run."""
        memos = [(call.memo, each) for call, each in zip(fact.calls, found, strict=True) if call.memo]
        if not all(operation.has_run for _, operation in memos):
            for memo, operation in sorted(memos, key=lambda each: each[0].order):
                # A change holds the whole new value. An evaluation may hand over an earlier one late, or twice.
                changes = tuple(each for each in memo.changes if not self._is_outdated(each[0], memo.order))
                self._tracker.apply(changes)
                self._restored |= {path: memo.order for path, _ in changes}
                self._order, operation.has_run = max(self._order, memo.order), True

    def _is_outdated(self, path: tuple[str | int, ...], order: int) -> bool:
        return any(self._restored.get(path[:length], 0) > order for length in range(1, len(path) + 1))

    def _take_results(self, fact: x.Called, found: list[RunOperation]) -> None:
        for call in fact.calls:
            if call.memo and call.memo.refused:
                self._operations.refused = self._operations.refused or call.memo.refused
            if not call.is_inline:
                self._prompts.finished(call.id, call.text, call.attached_tokens)
        if not self._operations.refused:
            for call, operation in zip(fact.calls, found, strict=True):
                self._operations.finish(operation, call)

    def _wanted(self) -> x.Progress:
        """Calls go first, all together. Requests to the model go one at a time."""
        if refused := self._operations.refused:
            return x.Progress(failure=("ungoverned", valid_unicode(refused)))
        if self._ending:
            return self._ending
        awaited = self._operations.awaited()
        if calls := {each.number: each.wanted for each in awaited if isinstance(each.wanted, x.WantedCall)}:
            return x.Progress(calls=[*calls.values()], operations=[*calls])
        if draft := next((each.wanted for each in awaited if isinstance(each.wanted, Draft)), None):
            return x.Progress(prompt=draft.prompt)
        silence = f"the agent's code neither asked for anything nor ended within {x.CODE_SECONDS:g} seconds"
        return x.Progress(failure=("code_failed", silence))

    def function_of(self, call: x.OwnCall) -> Callable[..., Any] | None:
        return operation.function if (operation := self._operations.pending.get(call.operation)) else None

    async def call(self, call: x.OwnCall) -> ToolOutput:
        """Run one of the code's own tools. The output's text is an `OwnResult`."""
        operation = self._operations.pending[call.operation]
        assert isinstance(operation.wanted, x.WantedCall) and operation.function is not None
        name, function, context = operation.wanted.name, operation.function, operation.context.copy()
        context.run(running_tool.set, (name, call))
        before, facts, is_async = self._tracker.snapshot(), None, inspect.iscoroutinefunction(function)
        self._running += 1
        try:
            running = run_guarded(lambda: function(**call.arguments), is_async, _with_output)
            result, output = await asyncio.create_task(running, context=context)
        except Exception as error:
            result, output, facts = DetailedResult(None, failed=True), ToolOutput(describe(error)), facts_of(error)
        finally:
            self._running -= 1
            if self._is_closed:
                self.close()
        refused, changes, operation.has_run = self._operations.refused, (), True
        try:
            changes = self._tracker.changes_since(before)
        except LostChangeError as error:
            refused = refused or f"the tool {name} changed {error}, and no record can bring that back"
        self._order += bool(changes)
        memo = x.CallMemo(v=1, is_text=isinstance(result.value, str), extra=result.extra, refused=refused)
        memo = replace(memo, order=self._order, changes=changes) if changes else memo
        found = x.OwnResult(output.text, result.failed, result.untrusted, memo, facts)
        return ToolOutput(json.encode(found).decode(), output.files)


class Sessions:
    """The runs in one process, by an id that the worker gives."""

    def __init__(self) -> None:
        self._open: dict[str, CodeSession] = {}

    def __getitem__(self, id: str) -> CodeSession:
        return self._open[id]

    async def advance(self, id: str, body: bytes, open_context: OpenContext) -> ToolOutput:
        """Take an `Advance`. The output's text is a `Progress`."""
        request = json.decode(body, type=x.Advance)
        if request.start:
            self._open[id] = CodeSession(request.start, open_context)
        progress = await self._open[id].advance(request)
        if progress.answer or progress.failure or progress.departs_at:
            self.close(id)
        return ToolOutput(json.encode(progress).decode())

    def close(self, id: str) -> None:
        if session := self._open.pop(id, None):
            session.close()


def describe(error: BaseException) -> str:
    """Describe an exception, with the last line of the user's own code that ran."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    text = "".join(traceback.format_exception_only(error)).strip()
    lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = [(name, line) for name, line in lines if not (name.startswith(_OWN) or "/lib/python3" in name)]
    return valid_unicode(f"{text} ({Path(own[-1][0]).name}, line {own[-1][1]})" if own else text)


def _found(address: tuple[str, str]) -> Any:
    return vars(sys.modules[address[0]])[address[1]]


def _keys(fact: x.Fact) -> list[object]:
    if isinstance(fact, x.Replied):
        return [fact.digest]
    return [key_of_call(call.name, call.arguments, call.is_inline) for call in fact.calls]


def _has_system(operation: RunOperation, fact: x.Replied) -> bool:
    assert isinstance(operation.wanted, Draft)
    return zlib.crc32((operation.wanted.prompt.system or "").encode()) == fact.system


def _with_output(returned: Any) -> tuple[DetailedResult, ToolOutput]:
    result = returned if isinstance(returned, DetailedResult) else DetailedResult(returned)
    return dataclasses.replace(result, extra=to_builtins(result.extra)), to_output(result.value)
