"""Running one tool by hand, for `remit tools call`."""

import asyncio
import os
import sys
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import click

from ...actors.composition import isolation_for
from ...base.errors import RemitError, suggestion
from ...base.files import read_bytes
from ...base.json import Json, parse_json
from ...base.json_schema import best_reading
from ...base.text import quoted
from ...config.loading import load_function_tools
from ...config.settings import Settings
from ...config.sources import sources_for
from ...tools.base import CrashedError, Tool, ToolFailedError, ToolInvocation, UnknownOutcomeError
from ...tools.context import File, ToolContext
from ...tools.output import ToolOutput
from ...tools.registry import ToolRegistry
from ...tools.traces import trace_of
from ..inputs import gather_inputs
from ..invocation import Invocation
from ..readings import readings
from ..runtime import stopping
from ..terminal import output
from ..terminal.prompts import read_line
from ..terminal.sanitize import as_json, inert
from .tool_files import save_files

_MAX_FILE_BYTES = 100 * 2**20


def call_tool(
    invocation: Invocation, name: str, words: Sequence[str], pairs: Sequence[str], paths: Sequence[str], *, yes: bool
) -> None:
    settings = invocation.settings(required=True)
    inputs, given = _inputs_and_files(pairs, paths)
    context = ToolContext(user=invocation.acting_user, idempotency_key=uuid.uuid4().hex, inputs=inputs, files=given)
    with redirect_stdout(sys.stderr):  # Tools may print.
        result = stopping.run(_call(settings, name, words, context, yes))
    files = save_files(result.files)
    print(as_json({"text": result.text, "files": files}) if invocation.json else inert(result.text))


def _inputs_and_files(pairs: Sequence[str], paths: Sequence[str]) -> tuple[Json | None, dict[str, File]]:
    """What a task would have of these options: in its inputs, each file stands as its name."""
    inputs, files = dict(gather_inputs(pairs, ()) or {}), dict[str, File]()
    for text in paths:
        name, equals, rest = text.partition("=")
        is_named = bool(equals) and not os.path.exists(text)
        path = Path(os.path.expanduser(rest if is_named else text))
        if (name := name.strip() if is_named else path.name) in inputs or path.name in files:
            raise click.UsageError(f"two inputs are named {quoted(name if name in inputs else path.name)}")
        try:
            files[path.name] = File(path.name, read_bytes(path, _MAX_FILE_BYTES))
        except OSError as error:
            raise click.UsageError(f"cannot read {path}: {error.strerror}") from None
        inputs[name] = {"file": path.name}
    return inputs or None, files


async def _call(settings: Settings, name: str, words: Sequence[str], context: ToolContext, yes: bool) -> ToolOutput:
    functions, isolation = load_function_tools(settings), isolation_for(settings)
    isolation.include(settings.tools, settings.folder)
    sources = [] if name in functions else sources_for(settings, None, functions)
    async with ToolRegistry(isolation.tools(functions), sources) as registry, AsyncExitStack() as stack:
        stack.push_async_callback(isolation.processes.close)
        if (tool := registry.tools.get(name)) is None:
            away = [
                f"; {each.name} cannot be used: {each.problem}" for each in registry.sources.values() if each.problem
            ]
            hint = suggestion(name, registry.tools) + "".join(away)
            raise RemitError("unknown_tool", f"there is no tool {quoted(name)}; {hint}")
        arguments = tool.validate(_arguments(tool, words))
        if tool.effect != "read" and not yes:
            if not _is_terminal():
                raise click.UsageError(f"{name} may change things; add --yes to run it")
            typed = await _answer(f"{name} may change things. Run it with {as_json(arguments)}? [y/N]")
            if typed.lower() not in ("y", "yes"):
                raise RemitError("declined", f"{name} was not run")
        return await run_tool(tool, arguments, context)


async def run_tool(tool: Tool, arguments: Json, context: ToolContext) -> ToolOutput:
    clock, limit = asyncio.get_running_loop().time, asyncio.timeout(None)

    def start_limit() -> None:
        if tool.effect != "write":  # As in a mission, a write is never cut off.
            limit.reschedule(clock() + tool.timeout_seconds)

    async def ask(text: str, _form: Json | None = None) -> str:
        limit.reschedule(None)
        answer = await _answer(f"{tool.name} asks: {text}")
        start_limit()
        return answer

    @asynccontextmanager
    async def delay() -> AsyncIterator[None]:
        limit.reschedule(None)
        yield
        start_limit()

    try:
        async with limit:
            start_limit()
            return await tool.run(arguments, ToolInvocation(context, ask, delay=delay))
    except (ToolFailedError, CrashedError, RemitError) as error:
        is_unknown = isinstance(error, UnknownOutcomeError) and tool.effect != "read"
        problem = f"{'may or may not have taken effect' if is_unknown else 'failed'}: {error}"
        if isinstance(error, ToolFailedError) and error.trace:
            print(inert(error.trace), file=sys.stderr)
    except Exception as error:
        if limit.expired():
            problem = f"gave no result within {tool.timeout_seconds:g} seconds"
        else:
            print(inert(trace_of(error)), file=sys.stderr)
            problem = f"failed: {tool.describe(error)}"
    raise RemitError("tool_failed", f"{tool.name} {problem}")


def _arguments(tool: Tool, words: Sequence[str]) -> Json:
    if len(words) == 1 and (text := words[0].removeprefix("\ufeff").strip()).startswith(("{", "[")):
        return parse_json(text, "the text of the arguments")
    arguments: Json = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not (equals and (key := key.strip())):
            raise click.UsageError(f"{quoted(word)} is not KEY=VALUE; give such pairs, or one JSON object")
        if key in arguments:
            raise click.UsageError(f"{quoted(key)} is given twice; write several values as a JSON list")
        arguments[key] = typed_value(tool.spec.parameters, key, text)
    return arguments


def typed_value(schema: Json, key: str, text: str) -> Any:
    """Convert text to the first value that the argument takes, so that `zip=12345` needs no quotes and `tags=a` no
    brackets.
    """
    return best_reading(schema, key, readings(text))


def _is_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


async def _answer(question: str) -> str:
    try:
        if _is_terminal():
            return await read_line(output.line(question) + " ")
        output.say(output.line(question), stderr=True)
        if line := await asyncio.to_thread(sys.stdin.readline):
            return line.strip()
    except EOFError:
        pass
    raise RemitError("declined", "the input ended before an answer was given")
