"""Images and PDFs in a prompt: which models take them, how many, and what they count as."""

import re

from msgspec.structs import replace

from ..events.values import Message, Prompt
from .settings import PRESETS, ModelSettings

PDF = "application/pdf"
IMAGES = frozenset({"image/png", "image/jpeg", "image/webp", "image/gif"})

MOST_ATTACHMENTS = 20
"""In one request, like the next two. Each is the lowest among OpenAI, Anthropic, Gemini and the clouds."""
MOST_PDF_PAGES = 100
MOST_BYTES = 14_000_000
"""Before base64, which makes it almost 19 MB of the 20 that a request may have."""

# Claude reads a page both as text, of up to 3,000 tokens, and as an image.
_PAGE_TOKENS = 4600
_TEXT_ONLY = re.compile(r"gpt-3\.5|gpt-4(-0613)?$|gpt-oss|\bo[13]-mini|deepseek-(chat|reasoner|r1|v3)", re.IGNORECASE)
_WITHOUT_PDF = ("ollama", "groq", "together")


def accepts(settings: ModelSettings) -> frozenset[str]:
    """The media types that the model is sent as such."""
    kinds = settings.media
    if kinds is None:
        lacks_pdf = any(settings.provider == name or settings.url == PRESETS[name].base_url for name in _WITHOUT_PDF)
        kinds = () if _TEXT_ONLY.search(settings.model) else ("image",) if lacks_pdf else ("image", "pdf")
    return frozenset([*(IMAGES if "image" in kinds else ()), *([PDF] if "pdf" in kinds else ())])


def estimate_tokens(media_type: str, pages: int = 1, width: int = 0, height: int = 0) -> int:
    """What an attachment takes of a prompt, by the provider's rule that gives the most."""
    if media_type == PDF:
        return max(pages, 1) * _PAGE_TOKENS
    width, height = width or 2000, height or 2000
    claude = -(-width // 28) * -(-height // 28) * 21 // 20
    small_gpt = min(-(-width // 32) * -(-height // 32), 1536) * 5 // 2
    # Gemini, and OpenAI's models that count tiles, charge up to this whatever the size.
    return max(claude, small_gpt, 1600)


def only_accepted(prompt: Prompt, accepted: frozenset[str]) -> Prompt:
    """The prompt with a note in place of each attachment that cannot be sent."""

    def noted(message: Message) -> Message:
        kept = tuple(each for each in message.attachments if each.data and each.media_type in accepted)
        notes = [
            f"[The file {each.name!r} ({each.media_type}) cannot be shown to you. Do not guess what it holds.]"
            for each in message.attachments
            if each not in kept
        ]
        return (
            replace(message, text="\n\n".join([message.text, *notes]).lstrip(), attachments=kept) if notes else message
        )

    if all(each.data and each.media_type in accepted for message in prompt.messages for each in message.attachments):
        return prompt
    return replace(prompt, messages=tuple(map(noted, prompt.messages)))
