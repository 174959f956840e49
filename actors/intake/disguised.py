"""Tells prose from a request that is not written as a JSON object, whose restrictions would otherwise be lost."""

import re
from collections.abc import Collection

_LOOKED_AT = 100_000
_WRAPPING = re.compile(
    r"""(?: \s++ | /\*.*?\*/ | <!--.*?--> | (?:```|~~~)\w*+ | (?://|\#|--|;) [^\n]*? (?: \n | (?=\{\s?") ) )*+""",
    re.DOTALL | re.VERBOSE,
)
_OPENING = re.compile(r"""(?:json)?[\s\[("'`\\“‘]*+\{""", re.IGNORECASE)  # noqa: RUF001
_KEY = re.compile(r"""(?:^|[{,&\n])[ \t\\"'“‘]*+([a-z_]++)[\\"'”’]*+[ \t]*+[:=]""")  # noqa: RUF001
_BEGINNINGS = (
    (("```", "~~~", "`"), "a code fence"),
    (("//", "/*", "#", "<!--", "--", ";"), "a comment"),
    (("[",), "a list"),
    (('"', "'", "\\", "“", "‘"), "a quotation mark"),  # noqa: RUF001
)


def disguise_of(text: str, keys: Collection[str]) -> str | None:
    """What is wrong with a text that is plainly meant as a request with some of `keys`. None for prose."""
    start = text[:_LOOKED_AT]
    rest = start[wrapping.end() :] if (wrapping := _WRAPPING.match(start)) else start
    named = [match[1] for match in _KEY.finditer(rest)]
    if "objective" not in named:
        return None
    if _OPENING.match(rest):
        beginning = next((what for marks, what in _BEGINNINGS if text.startswith(marks)), "other text")
        return f"it begins with {beginning}"
    first = _KEY.match(rest)
    if first and first[1] in keys and len(set(named).intersection(keys)) > 1:
        return "it is written as YAML, TOML or a form, or lacks its braces"
    return None
