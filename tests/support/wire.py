"""One reply, as each protocol puts it on the wire, streamed or whole."""

import json

from .model_server import Raw, chat_usage, chunks, delta, sse
from .responses_wire import responses_events as responses_events


def lines(*documents):
    return Raw("".join(json.dumps(each) + "\n" for each in documents).encode())


def pieces(text, size=3):
    return [text[start : start + size] for start in range(0, len(text), size)]


def chat_events(text, calls=()):
    """Each call is (id, tool, arguments). Every protocol reports 11 tokens in and 7 out."""
    events = [delta(content=piece) for piece in pieces(text)]
    for index, (call_id, tool, arguments) in enumerate(calls):
        events.append(
            delta(tool_calls=[{"index": index, "id": call_id, "type": "function", "function": {"name": tool}}])
        )
        for_call = ({"index": index, "function": {"arguments": piece}} for piece in pieces(json.dumps(arguments)))
        events += [delta(tool_calls=[fragment]) for fragment in for_call]
    return chunks([*events, delta("tool_calls" if calls else "stop"), {"choices": [], "usage": _CHAT_USAGE}])


def chat_whole(text, calls=()):
    made = [{"id": i, "type": "function", "function": {"name": t, "arguments": json.dumps(a)}} for i, t, a in calls]
    message = {"role": "assistant", "content": text, "tool_calls": made}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return chunks([{"object": "chat.completion", "choices": [choice], "usage": _CHAT_USAGE}])[0]


def ollama_events(text, calls=()):
    return [*({"message": {"content": piece}, "done": False} for piece in pieces(text)), ollama_whole("", calls)]


def ollama_whole(text, calls=()):
    made = [{"id": i, "function": {"name": tool, "arguments": arguments}} for i, tool, arguments in calls]
    ending = {"done": True, "done_reason": "stop", "prompt_eval_count": 11, "eval_count": 7}
    return {"message": {"content": text, "tool_calls": made}, **ending}


def anthropic_block(index, block, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": block},
        *({"type": "content_block_delta", "index": index, "delta": each} for each in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def anthropic_events(text, calls=(), first=(), stop=None):
    events = [{"type": "message_start", "message": {"id": "msg", "usage": {"input_tokens": 11}}}, {"type": "ping"}]
    events += [*first, *anthropic_block(1, {"type": "text", "text": ""}, *({"text": p} for p in pieces(text)))]
    for index, (call_id, tool, arguments) in enumerate(calls, 2):
        block = {"type": "tool_use", "id": call_id, "name": tool, "input": {}}
        events += anthropic_block(index, block, *({"partial_json": p} for p in pieces(json.dumps(arguments))))
    ending = {"stop_reason": stop or ("tool_use" if calls else "end_turn")}
    return [
        *events,
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 7}},
        {"type": "message_stop"},
    ]


def anthropic_whole(text, calls=()):
    made = [{"type": "tool_use", "id": i, "name": tool, "input": arguments} for i, tool, arguments in calls]
    content = [{"type": "text", "text": text}, *made]
    return {"type": "message", "content": content, "stop_reason": "tool_use" if calls else "end_turn", "usage": _USAGE}


def events_of(provider, text, calls=()):
    return {"ollama": ollama_events, "anthropic": anthropic_events}.get(provider, chat_events)(text, calls)


def stream(provider, events):
    if provider == "anthropic":
        return sse(*(f"event: {each['type']}\ndata: {json.dumps(each)}" for each in events))
    return lines(*events) if provider == "ollama" else sse(*events)


def streamed(provider, text, calls=()):
    return stream(provider, events_of(provider, text, calls))


def whole(provider, text, calls=(), indent=None):
    document = {"ollama": ollama_whole, "anthropic": anthropic_whole}.get(provider, chat_whole)(text, calls)
    return Raw(json.dumps(document, indent=indent).encode(), headers={"Content-Type": "application/json"})


_CHAT_USAGE = chat_usage(11, 7)
_USAGE = {"input_tokens": 11, "output_tokens": 7}
