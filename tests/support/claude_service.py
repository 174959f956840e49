"""Anthropic's Messages API as far as it is documented: what it refuses, how it signs thinking, and its prompt cache."""

import hashlib
import json
import re

from .model_server import Raw, fail, sse

LEAST_CACHED = 1024
LOOKBACK = 20


def tokens(value):
    """Four bytes of JSON count as a token, and an image or a PDF as 1,500 whatever its size."""
    text, files = re.subn(r'"data": "[A-Za-z0-9+/=]{100,}"', "", json.dumps(value, ensure_ascii=False))
    return len(text.encode()) // 4 + 1500 * files


class ClaudeService:
    """A `respond` for ModelServer. `script(body)` gives an Answer, and each reply first thinks for `thinks` tokens."""

    def __init__(self, script, thinks=0):
        self.script, self.thinks = script, thinks
        self.account = "first"
        """Thinking that was signed under another is refused."""
        self.refused, self.usages = [], []
        self._cache = set()

    def __call__(self, body):
        blocks = _blocks(body)
        prefixes = _prefixes(blocks)
        if cause := _malformed(body, blocks) or self._void_thinking(blocks, prefixes):
            self.refused.append(cause)
            return fail(400, {"type": "error", "error": {"type": "invalid_request_error", "message": cause}})
        answer, number = self.script(body), len(self.usages)
        content = [{"type": "text", "text": answer.text}] if answer.text else []
        for n, (name, arguments) in enumerate(answer.calls):
            content.append({"type": "tool_use", "id": f"toolu_{number:020}{n:04}", "name": name, "input": arguments})
        usage = self._input_usage(body, blocks, prefixes) | {"output_tokens": tokens(content) + self.thinks}
        self.usages.append(usage)
        if self.thinks:
            content.insert(0, {"type": "thinking", "thinking": "", "signature": self.account + prefixes[-1]})
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"]}
        message |= {"content": content, "stop_reason": "tool_use" if answer.calls else "end_turn", "usage": usage}
        if not body.get("stream"):
            return Raw(json.dumps(message).encode(), headers={"Content-Type": "application/json"})
        return sse(*(f"event: {each['type']}\ndata: {json.dumps(each)}" for each in _events(message)))

    def _void_thinking(self, blocks, prefixes):
        for (_, block), before in zip(blocks, prefixes, strict=False):
            if block.get("type") == "thinking" and block.get("signature") != self.account + before:
                return "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
        return None

    def _input_usage(self, body, blocks, prefixes):
        sizes = [0]
        for _, block in blocks:
            sizes.append(sizes[-1] + (self.thinks if block.get("type") == "thinking" else tokens(_content(block))))
        marks = [n for n in _breakpoints(body, blocks) if sizes[n] >= LEAST_CACHED]
        near = (n for mark in marks for n in range(max(mark - LOOKBACK, 0) + 1, mark + 1))
        read = max((sizes[n] for n in near if prefixes[n] in self._cache), default=0)
        self._cache.update(prefixes[n] for n in marks)
        cached = sizes[max(marks, default=0)]
        return {
            "input_tokens": sizes[-1] - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
        }


def _listed(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _blocks(body):
    """(role, block) in the order of the cache: tools, system, messages."""
    parts = [("tools", body.get("tools", [])), ("system", body.get("system") or [])]
    parts += [(turn["role"], turn["content"]) for turn in body["messages"]]
    return [(role, block) for role, content in parts for block in _listed(content)]


def _content(block):
    return {key: value for key, value in block.items() if key != "cache_control"}


def _prefixes(blocks):
    """At n, a digest of the first n blocks."""
    digests = [""]
    for role, block in blocks:
        content = dict(sorted(_content(block).items()))
        digests.append(hashlib.sha256(json.dumps([digests[-1], role, content]).encode()).hexdigest())
    return digests


def _breakpoints(body, blocks):
    marked = [n for n, (_, block) in enumerate(blocks, 1) if block.get("cache_control")]
    return marked + [len(blocks)] * bool(body.get("cache_control"))


def _malformed(body, blocks):
    if (count := len(_breakpoints(body, blocks))) > 4:
        return f"A maximum of 4 blocks with cache_control may be provided. Found {count}."
    if "max_tokens" not in body:
        return "max_tokens: Field required"
    thinking = body.get("thinking", {})
    if thinking.get("type") == "enabled" and not 1024 <= thinking["budget_tokens"] < body["max_tokens"]:
        return "`max_tokens` must be greater than `thinking.budget_tokens`, which is at least 1024"
    if thinking.get("type") in ("enabled", "disabled") and re.search(r"(opus|sonnet)-5-[56]", body["model"]):
        return f'"thinking.type.{thinking["type"]}" is not supported for this model'
    if body.get("output_config", {}).get("effort", "low") not in ("low", "medium", "high", "xhigh", "max"):
        return "output_config.effort: Input should be 'low', 'medium', 'high', 'xhigh' or 'max'"
    for role, block in blocks:
        if role == "tools" and not re.fullmatch(r"[\w-]{1,128}", block["name"], re.ASCII):
            return "tools.name: String should match pattern"
        if block.get("type") == "text" and not block["text"].strip():
            return "text content blocks must contain non-whitespace text"
        if block.get("type") == "thinking" and "cache_control" in block:
            return "thinking.cache_control: Extra inputs are not permitted"
    return _unpaired(body["messages"])


def _unpaired(turns):
    waiting, seen = [], []
    for turn in turns:
        content = _listed(turn["content"])
        results = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
        if sorted(results) != sorted(waiting) or any(b["type"] != "tool_result" for b in content[: len(results)]):
            return "each `tool_use` block must have its `tool_result` block immediately after"
        seen += (waiting := [block["id"] for block in content if block["type"] == "tool_use"])
    if len(set(seen)) < len(seen):
        return "`tool_use` ids must be unique"
    return None if turns and turns[-1]["role"] == "user" else "The conversation must end with a user message."


def _events(message):
    usage = message["usage"]
    begun = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | begun}
    for index, block in enumerate(message["content"]):
        blank, delta = {
            "text": ({"text": ""}, {"type": "text_delta", "text": block.get("text")}),
            "thinking": ({"signature": ""}, {"type": "signature_delta", "signature": block.get("signature")}),
            "tool_use": ({"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block.get("input"))}),
        }[block["type"]]
        yield {"type": "content_block_start", "index": index, "content_block": block | blank}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}
