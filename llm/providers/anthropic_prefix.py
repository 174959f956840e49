"""What Anthropic ties to the start of a request: its prompt cache, and the validity of signed thinking."""

import hashlib

from msgspec import json

from ...base.json import Json

THINKING = ("thinking", "redacted_thinking")
_CACHED = {"cache_control": {"type": "ephemeral"}}


class Prefix:
    """A digest of a request so far. Thinking is sent back only after the very prefix that it was written after."""

    def __init__(self, body: Json) -> None:
        self._hash = hashlib.sha256()
        for part in ("tools", "system"):
            self.add(part, body.get(part, []))

    def add(self, role: str, blocks: list[Json]) -> None:
        for block in blocks:
            self._hash.update(json.encode((role, _identity(block)), order="sorted"))

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()[:32]


def _identity(block: Json) -> Json:
    """A block without its cache mark. A file, which follows its name, counts by its length: it may be megabytes."""
    content = {key: value for key, value in block.items() if key not in _CACHED}
    if "source" in content:
        content["source"] = len(content["source"]["data"])
    elif isinstance(content.get("content"), list):
        content["content"] = [_identity(each) for each in content["content"]]
    return content


def binding_of(body: Json) -> Json:
    """What a reply that thinks keeps of its request: the digest, and whether that held no earlier thinking."""
    prefix, turns = Prefix(body), body["messages"]
    for turn in turns:
        prefix.add(turn["role"], turn["content"])
    is_first = not any(block["type"] in THINKING for turn in turns for block in turn["content"])
    return {"prefix": prefix.digest, "first": is_first}


def mark_for_cache(body: Json) -> None:
    """Set up to four cache breakpoints, which is all that a request may have.

    One ends the tools and instructions, which all of an agent's tasks share, and one ends the request. Anthropic looks
    only 20 blocks back from each, so the other two are where the last step ended and where the last turn began.
    """
    said = [turn["content"] for turn in body["messages"] if turn["role"] == "user"]
    openings = [blocks for blocks in said if blocks[-1]["type"] != "tool_result"]
    for blocks in (body.get("system") or body.get("tools"), *said[-2:], *openings[-2:-1]):
        if blocks:
            blocks[-1] = blocks[-1] | _CACHED
