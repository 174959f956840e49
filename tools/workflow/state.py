"""A workflow's typed state, and the checks that keep a mistake in an update from passing in silence."""

from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

import msgspec
from msgspec import json

from ...base.cpu_limit import TooSlowError, within_limit
from ...base.errors import RemitError, suggestion
from ...base.json import Json
from ...base.text import quoted
from ...base.validation import MismatchError, conform
from ...events.content import Update
from ..shapes.hints import is_model

T = TypeVar("T")

Replace = Annotated[T, "remit: replace"]
"""Marks a field of a workflow's state whose value an update replaces, as in `title: Replace[str]`.

The run fails if two parallel nodes both write it.
"""
Extend = Annotated[T, "remit: extend"]
"""Marks a list or dict of a workflow's state that an update adds to, as in `notes: Extend[list[str]]`.

Parallel nodes' lists are appended in the order of their edges and items. Dicts are merged, and the run fails if two
parallel nodes write the same key.
"""

_OBJECTIVE = "objective"


class StateField(NamedTuple):
    """One field of a workflow's state: its type, and how it takes updates."""

    annotation: Any
    container: type | None
    """`list` or `dict` where it is extended."""
    required: bool

    @property
    def item(self) -> Any:
        """The type of one result that goes `into` it."""
        return (get_args(get_args(self.annotation)[0]) or (Any,))[0] if self.container is list else self.annotation


class StateType:
    """A workflow's state class, with the means to build states and to check and merge updates."""

    def __init__(self, kind: type) -> None:
        """Raises ValueError for a mistake in the declaration."""
        if not (isinstance(kind, type) and (is_dataclass(kind) or issubclass(kind, msgspec.Struct) or is_model(kind))):
            raise ValueError("a workflow's state is a dataclass or a msgspec.Struct, or a Pydantic model")
        self.kind = kind
        self._read_fields()

    def _read_fields(self) -> None:
        kind = self.kind
        hints = get_type_hints(kind, include_extras=True)
        described: Any = msgspec.inspect.type_info(kind)
        self.fields = {
            each.name: state_field(kind, each.name, hints[each.name], each.required) for each in described.fields
        }
        if any(each.name != each.encode_name for each in described.fields):
            raise ValueError(f"the fields of {kind.__name__} cannot be renamed")
        try:
            self.schema = _schema_of(kind)
        except TypeError as error:
            raise ValueError(f"{kind.__name__} cannot be stored as JSON: {error}") from None

    @property
    def input_schema(self) -> Json:
        """The field `objective` is filled from the task's, so it is not required."""
        required = [name for name in self.schema.get("required", ()) if name != _OBJECTIVE]
        return self.schema | {"required": required, "additionalProperties": False}

    def schema_for(self, field: str) -> Json | None:
        """What a model must answer to fill that field; None for plain text. Providers want an object at the top."""
        item = self.fields[field].item
        return None if is_text(item) else _schema_of(msgspec.defstruct("Answer", [(field, item)]))

    def initial(self, objective: str, inputs: Any) -> Json:
        given = {} if inputs is None else inputs
        if isinstance(given, dict) and _OBJECTIVE in self.fields:
            given = {_OBJECTIVE: objective} | given
        try:
            return self.completed(self._conformed(given))
        except (MismatchError, msgspec.ValidationError) as error:
            raise RemitError("bad_inputs", f"the inputs do not fit the workflow's state: {error}") from None

    def completed(self, values: Json) -> Json:
        """The values with every default filled in. Raises msgspec.ValidationError."""
        try:
            state = within_limit(self.build, values, times=2)  # The worker runs this, with any `__post_init__`.
        except TooSlowError as error:
            raise msgspec.ValidationError(str(error)) from None
        return self._plain(state)

    def _conformed(self, given: Any) -> Json:
        return conform(given, self.kind)

    def _plain(self, state: Any) -> Json:
        return json.decode(json.encode({name: getattr(state, name) for name in self.fields}))

    def build(self, values: Json) -> Any:
        """A state that shares nothing with `values`. Raises msgspec.ValidationError."""
        return json.decode(json.encode(values), type=self.kind)

    def snapshot(self, state: Any) -> bytes:
        """The state as a JSON object that differs once a field has been changed in place."""
        return json.encode(state, enc_hook=lambda value: vars(value) if is_model(type(value)) else repr(value))

    def checked(self, node: str, update: Any, *, is_stored: bool = False) -> Json:
        """What a node returned, as JSON. With `is_stored` it is JSON already."""
        if update is None:
            return {}
        if not isinstance(update, Mapping):
            raise _mistake(node, f"returned {quoted(update)}; return a dict of the fields that change, or None")
        return {name: self._checked_value(node, name, value, is_stored) for name, value in update.items()}

    def merged(self, updates: Iterable[tuple[str, Json]]) -> Update:
        """Merge the updates of one step's nodes, in their order. Raises RemitError if two conflict."""
        replaced, extended, writers = dict[str, Any](), dict[str, Any](), dict[tuple[str, str], str]()

        def claim(node: str, name: str, key: str, what: str) -> None:
            if other := writers.get((name, key)):
                raise _mistake(node, f"and node '{other}' both wrote {what}")
            writers[name, key] = node

        for node, update in updates:
            for name, value in update.items():
                container = self.fields[name].container
                if container is list:
                    extended.setdefault(name, []).extend(value)
                elif container is dict:
                    for key in value:
                        claim(node, name, key, f"the key {quoted(key)} of the field '{name}' in one step")
                    extended.setdefault(name, {}).update(value)
                else:
                    claim(node, name, "", f"the field '{name}' in one step, and it has no merge rule; make it Extend")
                    replaced[name] = value
        return Update(replaced, extended)

    def _checked_value(self, node: str, name: Any, value: Any, is_stored: bool) -> Any:
        if name not in self.fields:
            hint = suggestion(str(name), self.fields)
            raise _mistake(node, f"wrote the field {quoted(name)}, which {self.kind.__name__} does not declare; {hint}")
        try:
            return self._stored(name, value, is_stored)
        except (msgspec.MsgspecError, MismatchError, TooSlowError, TypeError, UnicodeError, RecursionError) as error:
            problem = str(error).replace("`", "")
            raise _mistake(node, f"wrote a value of the wrong type to the field '{name}': {problem}") from None

    def _stored(self, name: str, value: Any, is_stored: bool) -> Any:
        annotation = self.fields[name].annotation
        # The first pass takes an object at its word. The next look inside it, as it will be stored.
        if not is_stored:
            within_limit(msgspec.convert, value, annotation)
        within_limit(json.Decoder(annotation).decode, stored := json.encode(value))
        conform(plain := json.decode(stored), annotation)
        return plain


def is_text(annotation: Any) -> bool:
    plain = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
    return plain in (str, str | None)


def state_field(kind: type, name: str, annotation: Any, required: bool) -> StateField:
    marks = getattr(annotation, "__metadata__", ())
    if "remit: replace" in marks:
        return StateField(annotation, None, required)
    if "remit: extend" not in marks:
        raise ValueError(
            f"the field '{name}' of {kind.__name__} must say how it is updated: Replace[...] or Extend[...]"
        )
    plain = get_args(annotation)[0]
    if (container := get_origin(plain) or plain) not in (list, dict):
        raise ValueError(f"the field '{name}' of {kind.__name__} is Extend, so it must be a list or a dict")
    return StateField(annotation, container, required)


def _schema_of(kind: type) -> Json:
    (top,), parts = json.schema_components([kind])
    schema = parts[name := top["$ref"].rpartition("/")[2]]
    used = parts if json.encode(top)[1:-1] in json.encode(parts) else {k: v for k, v in parts.items() if k != name}
    return json.decode(json.encode(schema | ({"$defs": used} if used else {})))


def _mistake(node: str, problem: str) -> RemitError:
    return RemitError("bad_state", f"node '{node}' {problem}")
