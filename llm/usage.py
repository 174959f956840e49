"""Token counts for a model that reports none."""

from collections.abc import Sequence

import msgspec

from ..events.values import Message, Prompt, Reply, Usage, estimate_tokens


def estimate_usage(prompt: Prompt, reply: Reply) -> Usage:
    sent = estimate_tokens(prompt.system) + _tokens(prompt.messages)
    sent += sum(each.tokens for message in prompt.messages for each in message.attachments)
    if prompt.tools:
        sent += estimate_tokens(msgspec.json.encode(prompt.tools).decode())
    return Usage(sent, _tokens([reply]), estimated=True)


def _tokens(said: Sequence[Message | Reply]) -> int:
    texts = [each.text for each in said] + [call.name + call.arguments for each in said for call in each.calls]
    return sum(map(estimate_tokens, texts))
