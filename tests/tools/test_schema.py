from datetime import datetime, timedelta
from typing import Annotated

import pytest
from msgspec import Meta

from remit import tool
from remit.base.errors import RemitError
from remit.base.json_schema import check_schema, violation
from remit.tools.function_tool import FunctionTool

SCHEMA = {
    "type": "object",
    "properties": {"totals": {"type": "array", "items": {"$ref": "#/$defs/total"}}},
    "required": ["totals"],
    "$defs": {"total": {"type": "number"}},
}


def test_a_violation_names_the_place():
    check_schema(SCHEMA)
    assert violation(SCHEMA, {"totals": [1]}) is None
    assert violation(SCHEMA, {}) == "'totals' is a required property"
    assert violation(SCHEMA, {"totals": [1, "2"]}) == "totals[1]: '2' is not of type 'number'"


def test_a_large_value_is_not_quoted_whole():
    message = violation(SCHEMA, "line\n" * 100_000)
    assert message.endswith("... is not of type 'object'")
    assert len(message) < 200


@pytest.mark.parametrize(
    ("schema", "problem"),
    [
        ({"properties": {"name": {"type": "str"}}}, "properties.name.type: 'str' is no type; did you mean 'string'"),
        ({"required": "name"}, "required: 'name' is not of type 'array'"),
        ({"pattern": "("}, "pattern: .* is not a 'regex'"),
        ({"items": {"$ref": "#/$defs/absent"}}, "not within the schema"),
    ],
)
def test_bad_schemas_are_refused(schema, problem):
    with pytest.raises(RemitError, match=problem):
        check_schema(schema)


def test_references_are_never_fetched(tmp_path):
    # The library's own retrieval would open this address just as it opens an http one.
    (tmp_path / "any.json").write_text("{}")
    schema = {"$ref": (tmp_path / "any.json").as_uri()}
    assert "nothing is fetched" in violation(schema, 1)
    with pytest.raises(RemitError, match="nothing is fetched"):
        check_schema(schema)


FORMATS = {
    "date": ("2027-03-04", "2027-02-30"),
    "time": ("14:30:00Z", "25:00:00Z"),
    "date-time": ("2027-03-04T14:30:00+01:00", "2027-03-04"),
    "duration": ("PT90M", "90m"),
    "email": ("ana@example.com", "ana@"),
    "uri": ("https://example.com/a", "example.com/a"),
    "uuid": ("123e4567-e89b-12d3-a456-426614174000", "123e4567"),
    "ipv4": ("192.0.2.1", "192.0.2.256"),
    "ipv6": ("2001:db8::1", "2001:db8:::1"),
    "hostname": ("example.com", "-example.com"),
}
DRAFTS = [f"http://json-schema.org/draft-0{n}/schema#" for n in (4, 7)] + ["https://example.invalid/own"]


@pytest.mark.parametrize("draft", [{}, *({"$schema": each} for each in DRAFTS)])
def test_formats_are_checked_under_every_draft(draft):
    for name, (good, bad) in FORMATS.items():
        schema = draft | {"properties": {"x": {"anyOf": [{"type": "string", "format": name}, {"type": "null"}]}}}
        assert violation(schema, {"x": good}) is None
        for value in (bad, "next tuesday"):
            assert violation(schema, {"x": value}).startswith(f"x: {value!r} is not a")
    assert violation(draft | {"format": "int32"}, "anything") is None


def test_patterns_are_ecmascripts():
    assert violation({"pattern": r"^\p{L}+$"}, "Müller") is None
    name = "Annabelle Richardson Montgomery Smith Jr."
    assert "does not match" in violation({"pattern": r"^(\w+\s?)+$"}, name)
    assert "takes too long" in violation({"pattern": r"^(\w+\s?)+\1$"}, name)


def test_odd_values_get_a_short_and_printable_message():
    assert violation({"additionalProperties": {"type": "string"}}, {"1": 1}) == "'1': 1 is not of type 'string'"
    assert "Unicode" in violation({"maxLength": 1}, "\ud800x")
    message = violation({"maxLength": 3}, "\x9b" * 10_000)
    assert message.isprintable() and len(message) < 500 and "longer than 3" in message


def test_a_python_tools_format_is_checked():
    address = Annotated[str, Meta(extra_json_schema={"format": "email"})]

    @tool
    def mail(at: datetime, after: timedelta, to: address | None = None) -> None:
        "Mail."

    checked = FunctionTool(mail)
    given = {"at": "2027-03-04T14:30:00", "after": "PT1.5S"}
    assert checked.validate(given | {"to": "ana@example.com"})
    with pytest.raises(RemitError, match="to: 'Ana' is not an 'email'"):
        checked.validate(given | {"to": "Ana"})
