"""Reads a function's type hints and docstring into what a model is told about it."""

import dataclasses
import inspect
import re
from collections.abc import Callable
from pathlib import PurePath
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Union, cast, get_args, get_origin, get_type_hints

import docstring_parser
import msgspec

from ..base.json import Json
from ..base.validation import Field
from .context import File, ToolContext
from .shapes.base import Shape, UnsupportedTypeError
from .shapes.choosing import shape_of
from .shapes.hints import description_of, is_field, is_model
from .shapes.with_msgspec import MsgspecShape, schemas_of

if TYPE_CHECKING:
    from .shapes.with_pydantic import PydanticShape

_TYPED_CONTEXT = re.compile(r"""['"]?(\w+\.)*ToolContext\[""")
_FIELDS_OF_CLASSES = (dataclasses.Field, type(msgspec.field()))


class SignatureError(Exception):
    """The function cannot be offered to a model."""


class ToolArgument(NamedTuple):
    """A value that the model gives, and the parameter that takes it."""

    parameter: inspect.Parameter
    shape: Shape
    required: bool

    def default(self) -> Any:
        given = self.parameter.default
        is_pydantics = given is self.parameter.empty or is_field(given)
        return cast("PydanticShape", self.shape).default() if is_pydantics else given


class Signature(NamedTuple):
    """What a function's hints and docstring say: a description, a JSON Schema, and the parameters to fill in."""

    description: str
    parameters: Json
    arguments: dict[str, ToolArgument]
    """By the names that the model uses."""
    fields: dict[str, Field]
    """What `conform_fields` checks of them. It leaves the values of Pydantic's types alone."""
    context_names: tuple[str, ...]


def read_signature(function: Callable[..., Any]) -> Signature:
    original = inspect.unwrap(function)
    if inspect.isgeneratorfunction(original) or inspect.isasyncgenfunction(original):
        raise SignatureError("a tool returns its result, and cannot yield")
    description, notes = _read_docstring(function)
    arguments: dict[str, ToolArgument] = {}
    context_names: list[str] = []
    for parameter in inspect.signature(function).parameters.values():
        if _is_context(annotation := _annotation(function, parameter)):
            context_names.append(parameter.name)
            continue
        name, argument = _argument(parameter, annotation)
        if arguments.setdefault(name, argument) is not argument:
            raise SignatureError(f"two arguments are named '{name}'")
    fields = {
        name: Field(each.shape.annotation if isinstance(each.shape, MsgspecShape) else Any, each.required)
        for name, each in arguments.items()
    }
    return Signature(description, _parameters_schema(arguments, notes), arguments, fields, tuple(context_names))


def _read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    parsed = docstring_parser.parse(inspect.getdoc(function) or "")
    notes = {parameter.arg_name: parameter.description for parameter in parsed.params if parameter.description}
    if not notes:
        return inspect.getdoc(function) or "", {}
    # Only the arguments move into the schema: what a tool returns or raises still matters to the model.
    parsed.meta = [section for section in parsed.meta if not isinstance(section, docstring_parser.DocstringParam)]
    return docstring_parser.compose(parsed).strip(), notes


def _annotation(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise SignatureError(f"'{parameter.name}' cannot be given by name; a tool takes no *args, **kwargs or /")
    if parameter.annotation is parameter.empty:
        example = "ToolContext" if parameter.name == "context" else "str"
        raise SignatureError(f"argument '{parameter.name}' needs a type, as in '{parameter.name}: {example}'")
    if isinstance(parameter.annotation, str) and _TYPED_CONTEXT.match(parameter.annotation):
        return ToolContext  # What is in its brackets may be imported only for type checking.
    # One hint at a time, so that a return type imported only for type checking does no harm.
    holder = type("Holder", (), {"__annotations__": {"hint": parameter.annotation}})
    try:
        return get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}), include_extras=True)["hint"]
    except Exception as error:
        raise SignatureError(f"the type of argument '{parameter.name}' cannot be read: {error}") from error


def _is_context(annotation: Any) -> bool:
    if (origin := get_origin(annotation)) in (Annotated, Union, UnionType):
        return any(map(_is_context, get_args(annotation)))
    return (origin or annotation) is ToolContext


def _argument(parameter: inspect.Parameter, annotation: Any) -> tuple[str, ToolArgument]:
    name = parameter.name
    if File in (annotation, *get_args(annotation)):
        raise SignatureError(f"argument '{name}' cannot be a File; take its name as str and look in context.files")
    if isinstance(parameter.default, _FIELDS_OF_CLASSES):
        raise SignatureError(f"argument '{name}' has a `field`, which only a class reads; give the default itself")
    try:
        shape = shape_of(annotation, parameter.default if is_field(parameter.default) else parameter.empty)
    except UnsupportedTypeError as error:
        shown = inspect.formatannotation(annotation)
        raise SignatureError(f"argument '{name}' has the unsupported type {shown}; {error}") from error
    has_own_default = parameter.default is not parameter.empty and not is_field(parameter.default)
    if isinstance(shape, MsgspecShape):
        return name, ToolArgument(parameter, shape, not has_own_default)
    shape = cast("PydanticShape", shape)
    return shape.alias or name, ToolArgument(parameter, shape, shape.is_required and not has_own_default)


def _default(argument: ToolArgument) -> Json:
    default, shape = argument.parameter.default, argument.shape
    if default is argument.parameter.empty or default is None or is_field(default):
        return {}
    try:
        # Sets are sorted, since the schema is part of the agent's version.
        return {"default": msgspec.json.decode(msgspec.json.encode(default, order="deterministic"))}
    except TypeError:
        # Anything else is a sentinel, which means nothing to a model.
        return {"default": shape.plain(default)} if isinstance(default, PurePath) or is_model(type(default)) else {}


def _parameters_schema(arguments: dict[str, ToolArgument], notes: dict[str, str]) -> Json:
    # Those of msgspec are made together, so that two classes of one name are told apart.
    own = {name: each.shape.annotation for name, each in arguments.items() if isinstance(each.shape, MsgspecShape)}
    schemas, definitions = schemas_of([*own.values()])
    made, properties = dict(zip(own, schemas, strict=True)), dict[str, Json]()
    for name, argument in arguments.items():
        schema = made[name] if name in made else dict(argument.shape.schema)
        definitions = definitions | schema.pop("$defs", {})
        text = notes.get(argument.parameter.name) or description_of(argument.shape.annotation)
        properties[name] = schema | ({"description": text} if text else {}) | _default(argument)
    required = [name for name, argument in arguments.items() if argument.required]
    parameters: Json = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    return parameters | ({"$defs": definitions} if definitions else {})
