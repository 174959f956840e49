"""One reply, as OpenAI's Responses protocol puts it on the wire."""

import json

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


def message_item(text, phase=None):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    item = {"type": "message", "id": f"msg_{phase}", "role": "assistant", "status": "completed", "content": content}
    return item | ({"phase": phase} if phase else {})


def responses_whole(text, calls=(), first=(), phase=None, usage=(11, 7), finish="stop", cache=(0, 0)):
    """`first` are items that precede the text, and `cache` is the tokens read from and written to the cache."""
    made = [
        {"type": "function_call", "call_id": i, "name": tool, "arguments": a if isinstance(a, str) else json.dumps(a)}
        for i, tool, a in calls
    ]
    return {
        "id": "resp",
        "object": "response",
        "created_at": 0,
        "model": "m",
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "status": "incomplete" if finish in _INCOMPLETE else "completed",
        "incomplete_details": {"reason": _INCOMPLETE[finish]} if finish in _INCOMPLETE else None,
        "output": [*first, *([message_item(text, phase)] if text else []), *made],
        "usage": usage
        and {
            "input_tokens": usage[0],
            "input_tokens_details": {"cached_tokens": cache[0], "cache_write_tokens": cache[1]},
            "output_tokens": usage[1],
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": sum(usage),
        },
    }


def responses_events(text, calls=(), first=(), **more):
    response = responses_whole(text, calls, first, **more)
    begun = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    events = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(response["output"]):
        events += [event | {"output_index": index} for event in _item_events(item)]
    events.append({"type": f"response.{response['status']}", "response": response})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def _item_events(item):
    if item["type"] != "message":
        yield {"type": "response.output_item.added", "item": item}
    else:
        (part,) = item["content"]
        place = {"item_id": item["id"], "content_index": 0}
        yield {"type": "response.output_item.added", "item": item | {"content": [], "status": "in_progress"}}
        yield {"type": "response.content_part.added", "part": part | {"text": ""}, **place}
        for start in range(0, len(part["text"]), 3):
            yield {
                "type": "response.output_text.delta",
                "delta": part["text"][start : start + 3],
                "logprobs": [],
                **place,
            }
    yield {"type": "response.output_item.done", "item": item}
