"""Numbers as people type them."""

import re


def with_decimal_point(text: str) -> str:
    """Turn a decimal comma into a point, and leave any other text. Raises ValueError if it may mark thousands."""
    if not re.fullmatch(r"\s*[-+]?\d*,\d+\s*", text):
        return text
    whole, pointed = text.strip().replace(",", ""), text.strip().replace(",", ".")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}", pointed):
        raise ValueError(f"the comma in {text.strip()!r} may mark thousands or decimals; write {whole} or {pointed}")
    return pointed
