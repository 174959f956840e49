"""The way by which a mission came from elsewhere, as links of the form `place/agent`.

The place is a deployment's id. In the journal this deployment's own is written as `self`.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from ...base.errors import RemitError
from ...base.text import quoted
from ...events.ids import is_id
from ...events.task import Task
from ...events.values import Limits

_OWN = "self/"


def arriving(via: Sequence[str], here: str, agent: str, limits: Limits) -> tuple[tuple[str, ...], Limits]:
    """Return the links to store, and the limits less the hops already made. Raises RemitError."""
    if bad := next((link for link in via if not all(map(is_id, link.partition("/")[::2]))), None):
        raise RemitError("bad_request", f"via: {quoted(bad)} is not of the form place/agent")
    links = tuple(_OWN + link.partition("/")[2] if link.startswith(f"{here}/") else link for link in via)
    if _OWN + agent in links:
        names = [*(link.partition("/")[2] for link in links), agent]
        raise RemitError("cycle", f"refused: {' -> '.join(names)} would be a cycle")
    if len(links) > limits.hops:
        raise RemitError("hop_limit", f"refused: this would be hop {len(links)}, and the hop limit is {limits.hops}")
    return links, replace(limits, hops=limits.hops - len(links))


def leaving(task: Task, here: str) -> list[str]:
    """Return the links for a mission that this task gives rise to."""
    earlier = [f"{here}/{link.removeprefix(_OWN)}" if link.startswith(_OWN) else link for link in task.start.via]
    return [*earlier, *(f"{here}/{link.partition('@')[0]}" for link in (*task.start.chain, task.agent))]


def agents_above(task: Task) -> list[str]:
    """Return this deployment's agents that led to the task, in earlier missions too."""
    earlier = [link.removeprefix(_OWN) for link in task.start.via if link.startswith(_OWN)]
    return [*earlier, *(link.partition("@")[0] for link in task.start.chain)]
