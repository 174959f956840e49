"""An MCP server behind Remit, for the suite's tools that a function cannot be: given schemas, and questions."""

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

TEXT = {"type": "string"}
SCHEMAS = {
    "json_schema_2020_12_tool": {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"street": TEXT, "city": TEXT}}},
        "properties": {"name": TEXT, "address": {"$ref": "#/$defs/address"}, "phone": TEXT, "email": TEXT},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"required": ["name"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    },
    "test_custom_headers": {"properties": {"region": TEXT | {"x-mcp-header": "Region"}}},
}
QUESTIONS = {
    "test_elicitation": 1,
    "test_streaming_elicitation": 1,
    "test_input_required_result_elicitation": 1,
    "test_input_required_result_request_state": 1,
    "test_input_required_result_tampered_state": 1,
    "test_input_required_result_multi_round": 2,
}


async def list_tools(*_):
    hints = types.ToolAnnotations(read_only_hint=True)
    schemas = {name: {"type": "object"} | SCHEMAS.get(name, {}) for name in (*SCHEMAS, *QUESTIONS)}
    return types.ListToolsResult(
        tools=[types.Tool(name=name, input_schema=schema, annotations=hints) for name, schema in schemas.items()]
    )


async def call_tool(_, params):
    if (asked := int(params.request_state or 0)) == QUESTIONS.get(params.name, 0):
        return types.CallToolResult(content=[types.TextContent(text="state-ok")])
    form = {"type": "object", "properties": {"text": TEXT}}
    question = types.ElicitRequestFormParams(message=f"Question {asked + 1}?", requested_schema=form)
    return types.InputRequiredResult(
        input_requests={"question": types.ElicitRequest(params=question)}, request_state=str(asked + 1)
    )


async def main():
    server = Server("upstream", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(main)
