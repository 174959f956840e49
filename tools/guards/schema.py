"""Holds a tool's result to the schema that the tool declares."""

from ...base.errors import RemitError
from ...base.json import Json, parse_json
from ...base.json_schema import violation
from ..guardrail import Check, Verdict, guardrail


@guardrail("after_tool")
def output_schema(check: Check, schema: Json) -> Verdict | None:
    # A tool that returns a string gives it as it is, not as JSON.
    if violation(schema, check.text) is None:
        return None
    try:
        if violation(schema, parse_json(check.text, "it")) is None:
            return None
    except RemitError:
        pass
    # No detail, which would quote the result.
    return Verdict.block("it does not fit the tool's output_schema")
