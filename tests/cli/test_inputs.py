import json

from support.model_server import say

from remit.cli import inputs
from remit.cli.develop.tool_call import typed_value

LONG = "12345678901234567890123"


def read(text, schema=None):
    request = {"agent": "A", "inputs": inputs.gather_inputs([f"n={text}"], [])}
    if schema:
        whole = {"properties": {"n": {"$ref": "#/$defs/n"}}, "required": ["n", "other"], "$defs": {"n": schema}}
        request = inputs.fit_to_schema(request, [{"name": "a", "input_schema": whole, "skills": []}])
    return json.dumps(request["inputs"]["n"])


def test_without_a_schema_a_value_is_json_only_if_that_keeps_what_was_typed():
    for text in ("1.10", "007", "1e3", "-0", LONG, "True", "NaN", "1e999", ""):
        assert read(text) == f'"{text}"'
    for text in ("7", "1.5", "true", "null", '"7"', "[1, 2]"):
        assert read(text) == text


def test_a_schema_decides():
    for text in ("1.10", "7", "true", "null", LONG, "[1]"):
        assert read(text, {"type": "string"}) == f'"{text}"'
    assert [read(text, {"type": "number"}) for text in ("1.10", "007", "1e3", LONG)] == ["1.1", "7", "1000", LONG]
    assert read("True", {"type": "boolean"}) == "true" and read('"7"', {"type": "string"}) == '"7"'
    assert read("007", {"type": "array", "items": {"type": "string"}}) == '["007"]'
    assert read("2", {"enum": ["1", "2"]}) == '"2"'
    assert read("7", {"type": "string", "minLength": 3}) == '"7"', "so that the refusal names the length"


def test_a_tools_argument_is_read_the_same_way():
    schema = {"properties": {"count": {"type": "integer"}, "version": {"type": "string", "maxLength": 3}}}
    assert (typed_value(schema, "count", "007"), typed_value(schema, "version", "1.10")) == (7, "1.10")


async def test_run_and_schedule_follow_the_input_schema_and_formats_hold(team):
    fields = 'zip.type = "string", price.type = "number", day.format = "date"'
    table = f'input_schema.properties = {{ {fields} }}\noutput_schema = {{ type = "string", format = "date" }}'
    team.configure({"a": table})
    team.scripts["a"] = [say('"next tuesday"'), say('"2027-03-04"')]
    await team.here()
    given = ["--input", "zip=10115", "--input", "price=1.10", "--input", "n=1.10"]
    status, answer, errors = await team.remit("run", "a", "Go.", *given)
    assert (status, answer.strip()) == (0, '"2027-03-04"'), errors
    _, asked, _, refusal = (message["content"] for message in team.requests("a")[-1]["messages"])
    assert '{"zip":"10115","price":1.1,"n":"1.10"}' in asked and "is not a 'date'" in refusal
    added = (await team.remit("schedule", "add", "s", "a", "Go.", "--daily", "9am", "--json", *given))[1]
    assert json.loads(added)["inputs"] == {"zip": "10115", "price": 1.1, "n": "1.10"}
    await team.publish("a", {"id": "m", "objective": "Go.", "inputs": {"day": "soon"}})
    assert "day: 'soon' is not a 'date'" in (await team.ended())["error"]["message"]
