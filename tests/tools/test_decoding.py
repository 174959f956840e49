"""Values that a model sent as text."""

import pytest

from remit import tool
from remit.base.decoding import decoded
from remit.tools.function_tool import FunctionTool

INTEGER, TEXT = {"type": "integer"}, {"type": "string"}
NODE = {"type": "object", "properties": {"n": INTEGER, "next": {"$ref": "#/$defs/node"}}}


@pytest.mark.parametrize(
    ("schema", "given", "read"),
    [
        (INTEGER, "5", 5),
        (INTEGER, "5.0", 5),
        ({"type": "number"}, "5", 5),
        ({"type": "boolean"}, "false", False),
        ({"enum": [1, 2]}, "2", 2),
        ({"type": ["integer", "null"]}, "null", None),
        ({"type": "array", "items": TEXT}, '["a", "5"]', ["a", "5"]),
        ({"anyOf": [{"type": "array", "items": INTEGER}, {"type": "null"}]}, '["1", 2]', [1, 2]),
        ({"type": "array", "prefixItems": [TEXT], "items": INTEGER}, ["1", "2", "3"], ["1", 2, 3]),
        ({"type": "object", "additionalProperties": INTEGER}, '{"a": "1"}', {"a": 1}),
        ({"allOf": [{"$ref": "#/$defs/node"}]}, {"next": '{"n": "1"}'}, {"next": {"n": 1}}),
        *((INTEGER, text, text) for text in ("5.5", "true", "five", "", "NaN", "1e999", "9007199254740993.0")),
        *((schema, "5", "5") for schema in (TEXT, {}, {"anyOf": [INTEGER, TEXT]}, {"type": "array"})),
        ({"anyOf": [NODE, {"type": "object"}]}, {"n": "1"}, {"n": "1"}),
        pytest.param({"type": "array"}, "[" * 100_000, "[" * 100_000, id="deep"),
    ],
)
def test_text_is_read_only_where_the_schema_takes_none(schema, given, read):
    whole = {"type": "object", "properties": {"x": schema}, "$defs": {"node": NODE}}
    once = decoded(whole, {"x": given})
    assert repr(once) == repr({"x": read}) and decoded(whole, once) == once


def test_a_function_gets_its_list_and_keeps_its_text():
    @tool
    def label(tags: list[str], note: str) -> None:
        """Label."""

    assert FunctionTool(label).validate({"tags": '["a", "b"]', "note": "[1]"}) == {"tags": ["a", "b"], "note": "[1]"}
