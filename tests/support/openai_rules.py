"""The requests that real chat completions and Responses services are known to refuse, each with their words.

A rule that holds for one vendor only applies to the models with that vendor's names.
"""

import json
import re

MOST_TOOLS = 128


def chat_refusal(body):
    model, tools = body["model"], [tool["function"] for tool in body.get("tools", ())]
    turns = [message for message in body["messages"] if message.get("tool_calls")]
    if tools and re.match(r"gpt-(5\.[46]|6)", model) and _reasons(model, body.get("reasoning_effort")):
        return f"Function tools with reasoning_effort are not supported for {model}. Please use /v1/responses instead."
    if "max_tokens" in body and re.match(r"gpt-[56]|o\d", model):
        return "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    if model.startswith("deepseek") and any("reasoning_content" not in turn for turn in turns):
        return "The `reasoning_content` in the thinking mode must be passed back to the API."
    if model.startswith("gemini-2") and tools and "response_format" in body:
        return "Function calling with a response mime type: 'application/json' is unsupported"
    if json.dumps(body).count('"cache_control":') > 4:
        return "A maximum of 4 blocks with cache_control may be provided."
    output = body.get("response_format", {}).get("json_schema")
    return _common_refusal(body, tools, output, body.get("reasoning_effort"))


def responses_refusal(body):
    calls, results = (
        {item["call_id"] for item in body["input"] if item.get("type") == kind}
        for kind in ("function_call", "function_call_output")
    )
    if calls - results:
        return f"No tool output found for function call {min(calls - results)}."
    if results - calls:
        return f"No tool call found for function call output with call_id {min(results - calls)}."
    if body.get("max_output_tokens", 16) < 16:
        return "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16."
    if body["model"].startswith("gpt-4") and "reasoning.encrypted_content" in body.get("include", ()):
        return "Encrypted content is not supported with this model."
    output = body.get("text", {}).get("format")
    return _common_refusal(body, body.get("tools", ()), output, body.get("reasoning", {}).get("effort"))


def _reasons(model, effort):
    return effort != "none" if effort else bool(re.match(r"gpt-(5\.[56]|6)", model))


def _common_refusal(body, tools, output, effort):
    if len(tools) > MOST_TOOLS:
        return f"Invalid 'tools': array too long. Expected an array with maximum length {MOST_TOOLS}."
    if not body["model"].startswith("gpt-"):
        return None
    if "temperature" in body and _reasons(body["model"], effort):
        return "Unsupported parameter: 'temperature' is not supported with this model."
    if len(body.get("prompt_cache_key", "")) > 64:
        return "Invalid 'prompt_cache_key': string too long. Expected a string with maximum length 64."
    if "prompt_cache_breakpoint" in json.dumps(body) and not re.match(r"gpt-(5\.6|6)", body["model"]):
        return "prompt_cache_breakpoint is not supported on this model."
    for tool in tools:
        schema = tool["parameters"]
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool["name"]):
            return "Invalid 'tools[0].name': string does not match pattern."
        if schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}:
            return f"Invalid schema for function '{tool['name']}': it must be a plain object at the top level."
        if fault := _schema_fault(schema, tool.get("strict")):
            return f"Invalid schema for function '{tool['name']}': {fault}."
    if output and output.get("strict") and (fault := _schema_fault(output["schema"], strict=True)):
        return f"Invalid schema for response_format '{output['name']}': {fault}."
    return None


def _schema_fault(schema, strict):
    if not isinstance(schema, dict):
        return None
    properties = schema.get("properties", {})
    if schema.get("type") == "array" and "items" not in schema:
        return "array schema missing items"
    if strict and schema.get("type") == "object":
        if schema.get("additionalProperties") is not False:
            return "'additionalProperties' is required to be supplied and to be false"
        if set(schema.get("required", ())) != set(properties):
            return "'required' is required to be an array including every key in properties"
    inner = [*properties.values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ()), schema.get("items")]
    return next(filter(None, (_schema_fault(each, strict) for each in inner)), None)
