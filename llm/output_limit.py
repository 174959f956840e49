"""Lowering an output limit that is more than a model can write, or than its window has room for."""

import re

from msgspec.structs import replace

from .failures import OVERFLOW, REQUEST_REFUSED, Failure
from .prices import listed_window
from .settings import USUAL_OUTPUT_TOKENS, ModelSettings

_ABOUT_OUTPUT = re.compile(r"max_?\w*tokens|(completion|output) tokens", re.IGNORECASE)
_WINDOW = re.compile(r"(?:context length (?:is|of)|\bLimit) (\d{4,9})\b")
_NUMBER = re.compile(r"\b\d{4,9}\b")
_LEAST_MAXIMUM = 2048


def within_listed_window(settings: ModelSettings) -> ModelSettings:
    """The settings with the usual output limit cut to a quarter of the table's window, as for a configured one."""
    if settings.context_window or settings.max_output_tokens != USUAL_OUTPUT_TOKENS:
        return settings
    quarter = (listed_window(settings) or 0) // 4
    return replace(settings, max_output_tokens=quarter) if 0 < quarter < USUAL_OUTPUT_TOKENS else settings


def limit_after(failure: Failure, sent: int) -> int | None:
    """Return the lower output limit that a refusal calls for, or None if the limit that was `sent` is not its cause."""
    if failure.code not in (OVERFLOW, REQUEST_REFUSED):
        return None
    quote = failure.quote[:2000]
    numbers = [int(each) for each in _NUMBER.findall(quote)]
    if window := _WINDOW.search(quote):
        # Groq counts the output limit towards the tokens of a minute, and names only the sum.
        is_counted = sent in numbers or (quote.startswith("Request too large") and max(numbers) > sent)
        return quarter if is_counted and (quarter := int(window[1]) // 4) < sent else None
    if failure.code == REQUEST_REFUSED and _ABOUT_OUTPUT.search(quote):
        # Some name the first number that is too high, such as 8193.
        return max((each // 8 * 8 for each in numbers if _LEAST_MAXIMUM <= each < sent), default=None)
    return None
