import copy
import json

import jsonschema_rs
import pytest
from support.model_server import fail
from support.wire import responses_events, stream, streamed

from remit.events.values import Message, Prompt, ToolSpec
from remit.llm.schemas import adapted, is_strict

NUMBER, TEXT = {"type": "number"}, {"type": "string"}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


MANUAL = record(total=NUMBER)
NESTED = record(rows={"type": "array", "items": {"$ref": "#/$defs/Row"}, "uniqueItems": True}) | {
    "$defs": {"Row": record(type=TEXT | {"maxLength": 3}, minimum={"oneOf": [NUMBER | {"minimum": 1}, TEXT]})}
}
EITHER = {"anyOf": [record(id=NUMBER, mode=TEXT), {"$ref": "#/$defs/A"}], "$defs": {"A": record(url=TEXT, mode=TEXT)}}
TOOLS = (ToolSpec("tag", "", record(tags={"type": "array"})), ToolSpec("find", "", EITHER))


def prompt(schema=None, tools=()):
    return Prompt("Add up.", (Message("user", "Hi"),), tools, schema)


def nodes(value):
    if isinstance(value, dict):
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from nodes(each)


def refusal(body):
    """Why Anthropic or OpenAI would refuse these schemas, or None."""
    for tool in body["tools"]:
        schema = tool.get("input_schema") or tool["parameters"]
        if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf"}:
            return "must be an object, without anyOf at the top level"
        if any(each.get("type") == "array" and "items" not in each for each in nodes(schema)):
            return "array is missing items"
    for each in nodes((body.get("output_config") or body["text"])["format"]["schema"]):
        if each.get("type") == "object" and each.get("additionalProperties") is not False:
            return "additionalProperties must be false"
        if each.keys() & {"oneOf", "uniqueItems", "maxLength"}:
            return "a keyword is not permitted"
    return None


@pytest.mark.parametrize("schema", [MANUAL, NESTED])
@pytest.mark.parametrize("protocol", ["messages", "responses"])
async def test_the_first_request_is_taken_and_enforces_the_schema(talk, protocol, schema):
    good = streamed("anthropic", "{}") if protocol == "messages" else stream("openai", responses_events("{}"))
    server, client = await talk(lambda body: fail(400, why) if (why := refusal(body)) else good, protocol=protocol)
    before = copy.deepcopy((schema, EITHER))
    for _ in range(2):
        await client.ask(prompt(schema, TOOLS))
    first, second = server.requests
    assert json.dumps(first) == json.dumps(second) and (schema, EITHER) == before
    assert protocol == "messages" or first["text"]["format"]["strict"] is True
    assert json.dumps(first).count("this schema") == 1


@pytest.mark.parametrize("kind", ["anthropic", "responses"])
def test_a_closed_schema_takes_the_same_answer_and_the_model_sees_the_constraints(kind):
    sent = adapted(prompt(NESTED), kind)
    row = {"type": "a", "minimum": 2}
    assert all(jsonschema_rs.is_valid(each, {"rows": [row]}) for each in (NESTED, sent.output_schema))
    assert not jsonschema_rs.is_valid(sent.output_schema, {"rows": [row | {"more": 1}]})
    assert '"maxLength":3' in sent.system


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object"},
        record(counts={"type": "object", "additionalProperties": NUMBER}),
        record(anything={}),
        MANUAL | {"required": ["total", "other"]},
    ],
)
def test_a_schema_that_cannot_be_closed_is_not_enforced(schema):
    assert adapted(prompt(schema), "anthropic").output_schema is None
    assert not is_strict(adapted(prompt(schema), "responses").output_schema)


def test_each_provider_has_its_own_limits():
    optional, tree = MANUAL | {"required": []}, record(children={"type": "array", "items": {"$ref": "#"}})
    assert adapted(prompt(optional), "anthropic").output_schema == optional | {"additionalProperties": False}
    assert adapted(prompt(optional), "responses").output_schema == optional
    assert adapted(prompt(tree), "anthropic").output_schema is None
    assert is_strict(adapted(prompt(tree), "responses").output_schema)
    assert adapted(prompt({"type": "array", "items": TEXT}), "responses").output_schema is None
    assert adapted(prompt(NESTED), "ollama").output_schema == NESTED


def test_branches_at_a_tools_root_become_one_object():
    sent = adapted(prompt(tools=TOOLS), "gemini").tools[1].parameters
    assert (sent["properties"], sent["required"]) == ({"id": NUMBER, "mode": TEXT, "url": TEXT}, ["mode"])
    assert "anyOf" in sent["description"]
