"""Reads a function's type hints and docstring into what a model is told about it."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, get_args, get_type_hints

import docstring_parser
import msgspec

from ..base.json import Json
from ..base.validation import Field
from .context import File, ToolContext

_DEFINITIONS = "#/$defs/"


class SignatureError(Exception):
    """The function cannot be offered to a model."""


class Signature(NamedTuple):
    """What a function's hints and docstring say: a description, a JSON Schema, and the parameters to fill in."""

    description: str
    parameters: Json
    fields: dict[str, Field]
    """The arguments that the model gives."""
    context_names: tuple[str, ...]


def read_signature(function: Callable[..., Any]) -> Signature:
    original = inspect.unwrap(function)
    if inspect.isgeneratorfunction(original) or inspect.isasyncgenfunction(original):
        raise SignatureError("a tool returns its result, and cannot yield")
    description, notes = _read_docstring(function)
    fields: dict[str, Field] = {}
    extras: dict[str, Json] = {}
    context_names: list[str] = []
    for name, parameter in inspect.signature(function).parameters.items():
        annotation = _annotation(function, parameter)
        if ToolContext in (annotation, *get_args(annotation)):
            context_names.append(name)
            continue
        _check_supported(name, annotation)
        fields[name] = Field(annotation, required=parameter.default is parameter.empty)
        extras[name] = ({"description": notes[name]} if name in notes else {}) | _default(parameter)
    return Signature(description, _parameters_schema(fields, extras), fields, tuple(context_names))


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
    # One hint at a time, so that a return type imported only for type checking does no harm.
    holder = type("Holder", (), {"__annotations__": {"hint": parameter.annotation}})
    try:
        return get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}), include_extras=True)["hint"]
    except Exception as error:
        raise SignatureError(f"the type of argument '{parameter.name}' cannot be read: {error}") from error


def _check_supported(name: str, annotation: Any) -> None:
    if File in (annotation, *get_args(annotation)):
        raise SignatureError(f"argument '{name}' cannot be a File; take its name as str and look in context.files")
    try:
        msgspec.json.schema(annotation)
    except (TypeError, NameError) as error:
        advice = "use str, int, float, bool, date, Literal, Enum, list, dict, a dataclass or a TypedDict"
        cause = advice if "schema_hook" in str(error) else str(error)
        shown = inspect.formatannotation(annotation)
        raise SignatureError(f"argument '{name}' has the unsupported type {shown}; {cause}") from error


def _default(parameter: inspect.Parameter) -> Json:
    if parameter.default is parameter.empty or parameter.default is None:
        return {}
    try:
        # Sets are sorted, since the schema is part of the agent's version.
        return {"default": msgspec.json.decode(msgspec.json.encode(parameter.default, order="deterministic"))}
    except TypeError:
        return {}  # A sentinel, which means nothing to a model.


def _parameters_schema(fields: dict[str, Field], extras: dict[str, Json]) -> Json:
    schemas, definitions = msgspec.json.schema_components([field.annotation for field in fields.values()])
    recursive: list[str] = []

    def inlined(node: Any, inside: tuple[str, ...]) -> Any:
        """Small models and several providers do not follow references, so only recursive ones are kept."""
        if isinstance(node, list):
            return [inlined(item, inside) for item in node]
        if not isinstance(node, dict):
            return node
        if "anyOf" in node and "discriminator" in node:  # Its mapping is made of references.
            node = {key: value for key, value in node.items() if key != "discriminator"}
        reference = node.get("$ref")
        name = reference.removeprefix(_DEFINITIONS) if isinstance(reference, str) else None
        if name is None or name not in definitions:
            return {key: inlined(value, inside) for key, value in node.items()}
        if name in inside:
            if name not in recursive:
                recursive.append(name)
            return node
        return inlined(definitions[name], (*inside, name)) | {key: node[key] for key in node if key != "$ref"}

    parameters: Json = {
        "type": "object",
        "properties": {name: inlined(schema, ()) | extras[name] for name, schema in zip(fields, schemas, strict=True)},
        "required": [name for name, field in fields.items() if field.required],
        "additionalProperties": False,
    }
    for name in recursive:  # The list grows while it is walked.
        parameters.setdefault("$defs", {})[name] = inlined(definitions[name], (name,))
    return parameters
