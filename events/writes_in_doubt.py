"""The end of the message of a task that ended while writes were under way, before and after they report back."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

_DOUBT = re.compile(r"; ([^;]+) had started and may have taken effect$")
_NAME = re.compile(r"([^\s,]+)(?: \((\d+) calls\))?")


def in_doubt(tools: Iterable[str]) -> str:
    """Word the writes that have not reported back, given as one tool for each call."""
    names = [tool if count == 1 else f"{tool} ({count} calls)" for tool, count in sorted(Counter(tools).items())]
    return f"; {', '.join(names)} had started and may have taken effect" if names else ""


def with_late_results(message: str, late: Sequence[tuple[str, str]]) -> str:
    """Bring a stored message up to date with the tools and outcomes of the writes that have reported back since."""
    if not (late and (found := _DOUBT.search(message))):
        return message
    left = Counter({tool: int(count or 1) for tool, count in _NAME.findall(found[1])})
    known = ""
    for tool, outcome in late:
        if left[tool] and outcome in ("ok", "error"):  # After a timeout, it is still not known.
            left[tool] -= 1
            known += f"; {tool} had started and then {'took effect' if outcome == 'ok' else 'failed'}"
    return message[: found.start()] + known + in_doubt(left.elements())
