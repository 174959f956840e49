"""The `@tool` decorator, and the tool that it makes of a function."""

import functools
import inspect
import math
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast, get_args, overload

from ..base.cpu_limit import TooSlowError, within_limit
from ..base.decoding import decoded
from ..base.errors import RemitError, suggestion
from ..base.json import Json
from ..base.json_schema import check_schema, misformatted
from ..base.text import quoted
from ..base.validation import MismatchError, conform_fields
from ..events.values import Effect, ToolSpec
from .base import DEFAULT_TIMEOUT_SECONDS, RESERVED_NAMES, Tool, ToolInvocation, is_tool_name
from .output import ToolOutput, to_output
from .shapes.hints import is_field
from .shapes.with_msgspec import MsgspecShape
from .signature import SignatureError, read_signature
from .threads import run_guarded

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS_ATTRIBUTE = "__remit_tool__"


class _Options(NamedTuple):
    name: str
    effect: Effect
    timeout_seconds: float
    scopes: tuple[str, ...]
    untrusted: bool
    output_schema: Json | None
    undo: Callable[[Json, str], Any] | None


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    effect: Effect = ...,
    name: str | None = ...,
    timeout_seconds: float = ...,
    scopes: Sequence[str] = ...,
    untrusted: bool = ...,
    output_schema: Json | None = ...,
    undo: Callable[[Json, str], Any] | None = ...,
) -> Callable[[F], F]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    effect: Effect = "write",
    name: str | None = None,
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    scopes: Sequence[str] = (),
    untrusted: bool = False,
    output_schema: Json | None = None,
    undo: Callable[[Json, str], Any] | None = None,
    **unknown: object,
) -> Any:
    """Make a function a tool that agents can call. It can still be called like any other function.

    The function may be plain or async. The model is shown its name, docstring and typed parameters, and its arguments
    are checked against those types. A parameter annotated with `ToolContext` is filled in by Remit. A returned `str`
    reaches the model as it is, and anything else as JSON. An exception becomes an error result, and the task goes on.

    List the function's file under `tools` in remit.toml, and give the tool a policy in the agent's table.

    Example:
        ```python
        @tool(effect="read")
        def stock(item: str) -> int:
            '''Count the units of an item in the warehouse.'''
            return inventory[item]
        ```

    Args:
        function: The function, where the decorator is used without parentheses.
        effect: What a call does to the world. A "read" or "idempotent" call may be run again after a crash. A "write"
            is run again only if a person says so.
        name: What the model and remit.toml call it, if not the function's name.
        timeout_seconds: How long a call may take.
        scopes: The data scopes that a call needs, all of them.
        untrusted: Whether its results may hold an outsider's words. By default, later writes then need approval.
        output_schema: A JSON Schema. A result that does not fit is withheld from the model.
        undo: What `remit undo` runs for a call, with its arguments as a dict and its result as text.

    Raises:
        TypeError: If an option is unknown, or `undo` does not take two values.
        ValueError: If the name, effect or timeout is not valid, or a "read" has an `undo`.
    """
    for option in unknown:
        raise TypeError(f"@tool has no option '{option}'; {suggestion(option, _Options._fields)}")
    if effect not in get_args(Effect):
        raise ValueError(f"@tool has no effect {quoted(effect)}; {suggestion(str(effect), get_args(Effect))}")
    if type(timeout_seconds) not in (int, float) or not 0 < timeout_seconds < math.inf:
        raise ValueError(f"timeout_seconds must be a number above 0, not {quoted(timeout_seconds)}")
    if undo is not None:
        _check_inverse(undo, effect)
    if output_schema is not None:
        check_schema(output_schema)
    needed = tuple(scope.strip() for scope in ([scopes] if isinstance(scopes, str) else scopes))

    def mark(function: F) -> F:
        if not inspect.isroutine(function):
            raise TypeError('@tool goes on a function and takes its options by name, as in @tool(effect="read")')
        marked = _alias(function)
        checked = _checked_name(name or function.__name__)
        setattr(
            marked,
            _OPTIONS_ATTRIBUTE,
            _Options(checked, effect, timeout_seconds, needed, untrusted, output_schema, undo),
        )
        return cast(F, marked)

    return mark if function is None else mark(function)


def _check_inverse(undo: Callable[..., Any], effect: Effect) -> None:
    if effect == "read":
        raise ValueError('a tool with effect="read" has nothing to undo')
    try:
        inspect.signature(undo).bind({}, "")
    except TypeError:
        raise TypeError("undo must be a function of two values: the call's arguments and its result") from None


def _checked_name(name: str) -> str:
    if name in RESERVED_NAMES:
        raise ValueError(f"the name '{name}' is Remit's own; rename the function or use @tool(name=...)")
    if not is_tool_name(name):
        raise ValueError(f"a tool's name is 1 to 64 of A-Z, a-z, 0-9, _ and -, not {quoted(name)}; use @tool(name=...)")
    return name


def _alias(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap the function to get one that can be marked. The original may be a bound method or serve as a second tool."""
    signature = inspect.signature(function)
    fields = {name: each.default for name, each in signature.parameters.items() if is_field(each.default)}

    def call(*args: Any, **kwargs: Any) -> Any:
        # Called directly, the function would get a Pydantic `Field` itself in place of its default.
        for name in fields.keys() - signature.bind(*args, **kwargs).arguments.keys() if fields else ():
            if fields[name].is_required():
                raise TypeError(f"{function.__name__}() is missing the argument '{name}'")
            kwargs[name] = fields[name].get_default(call_default_factory=True)
        return function(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await call(*args, **kwargs)

    return functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)


def is_tool(candidate: object) -> bool:
    # A static look-up, since a module may hold proxies and mocks that answer to any attribute.
    return isinstance(inspect.getattr_static(candidate, _OPTIONS_ATTRIBUTE, None), _Options)


class FunctionTool(Tool):
    """A tool that runs a function marked with `@tool`.

    It is made once the function's module has run, so that its hints may name types defined further down.
    """

    def __init__(self, function: Callable[..., Any], group: str = "", origin: str = "") -> None:
        options: _Options = getattr(function, _OPTIONS_ATTRIBUTE)
        try:
            self._signature = read_signature(function)
        except SignatureError as error:
            raise RemitError("config", f"tool '{options.name}': {error}") from error
        super().__init__(
            spec=ToolSpec(options.name, self._signature.description, self._signature.parameters),
            effect=options.effect,
            group=group,
            origin=origin,
            timeout_seconds=options.timeout_seconds,
            scopes=options.scopes,
            untrusted=bool(options.untrusted),
            output_schema=options.output_schema,
            undo=options.undo,
            wants_files=bool(self._signature.context_names),
        )
        self.function = function
        self._pydantics = [k for k, v in self._signature.arguments.items() if not isinstance(v.shape, MsgspecShape)]
        self._is_async = inspect.iscoroutinefunction(function)

    def validate(self, arguments: Json) -> Json:
        try:
            if not isinstance(arguments, dict):
                raise MismatchError((), f"expected a JSON object (given: {quoted(arguments)})")
            conformed = conform_fields(
                decoded(self.spec.parameters, arguments), self._signature.fields, noun="argument"
            )
            # Pydantic checks the formats of its own types.
            own = {name: value for name, value in conformed.items() if name not in self._pydantics}
            if (problem := misformatted(self.spec.parameters, own)) is None:
                return within_limit(self._by_pydantic, conformed, times=2) if self._pydantics else conformed
        except TooSlowError:
            problem = "they take too long to check against their types and validators"
        except MismatchError as error:
            problem = str(error)
        except RecursionError:
            problem = "they are nested too deeply"
        except (Exception, SystemExit) as error:
            problem = repr(error)
        raise RemitError("bad_arguments", f"bad arguments for {self.name}: {problem}")

    def _by_pydantic(self, arguments: Json) -> Json:
        conformed = dict(arguments)
        for name in (name for name in self._pydantics if name in arguments):
            argument = self._signature.arguments[name]
            try:
                conformed[name] = argument.shape.conform(arguments[name])
            except MismatchError as error:
                if arguments[name] is not None or argument.required:
                    raise MismatchError((name, *error.location), error.problem) from None
                del conformed[name]  # Models send null for an optional argument that they mean to leave out.
        return conformed

    def with_defaults(self, arguments: Json) -> Json:
        try:
            values = within_limit(self._values, arguments, times=2)
            seen = {name: each.shape.plain(values[name]) for name, each in self._signature.arguments.items()}
        except Exception as error:  # Such as a default's factory that raises.
            raise RemitError("bad_arguments", f"bad arguments for {self.name}: {error}") from None
        return seen | {name: _over(arguments[name], seen[name]) for name in self._pydantics if name in arguments}

    def _values(self, arguments: Json) -> dict[str, Any]:
        return {
            name: each.shape.build(arguments[name]) if name in arguments else each.default()
            for name, each in self._signature.arguments.items()
        }

    def describe(self, error: Exception) -> str:
        """Describe an error, with the last line that ran in the tool's file, and in a module beside it that raised.

        The model is not told the folder.
        """
        file = getattr(getattr(inspect.unwrap(self.function), "__code__", None), "co_filename", "")
        # The likes of SystemExit come wrapped.
        frames = [frame for each in (error.__cause__, error) if each for frame in traceback.walk_tb(each.__traceback__)]
        lines = [(frame.f_code.co_filename, line) for frame, line in frames]
        last = max((at for at, (name, _) in enumerate(lines) if name == file), default=None)
        if last is None:
            return super().describe(error)
        below = [each for each in lines[last + 1 :] if _is_beside(Path(each[0]), Path(file))]
        places = (f"{Path(name).name}, line {line}" for name, line in (*below[-1:], lines[last]))
        return f"{super().describe(error)} ({', called from '.join(places)})"

    async def run(self, arguments: Json, run: ToolInvocation) -> ToolOutput:
        def start() -> Any:
            known = self._signature.arguments
            values = {known[name].parameter.name: value for name, value in self._values(arguments).items()}
            for name in self._signature.context_names:
                values[name] = run.context
            return self.function(**values)

        return await run_guarded(start, self._is_async, to_output)


def _over(given: Any, seen: Any) -> Any:
    """Put back what a model's serializers leave out or rename, so that a rule still finds it."""
    if isinstance(given, dict) and isinstance(seen, dict):
        return given | {key: _over(given.get(key), value) for key, value in seen.items()}
    if isinstance(given, list) and isinstance(seen, list) and len(given) == len(seen):
        return list(map(_over, given, seen))
    return given if seen is None else seen


def _is_beside(path: Path, tool_file: Path) -> bool:
    is_under = path.is_relative_to(tool_file.parent)
    return is_under and "site-packages" not in path.relative_to(tool_file.parent).parts
