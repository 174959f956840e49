"""The tools `lookup_entity` and `find_connection`. A result holds nothing but what its own passages say."""

import itertools
from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta

from ....base.errors import RemitError
from ....events.edits import ENTITIES
from ....events.sources import HOW_TO_CITE, Source, render
from ....events.values import estimate_tokens
from ...base import ToolFailedError, ToolInvocation
from .view import MOST_STEPS, Entity, EntityView, Evidence

_Name = Annotated[str, Meta(pattern=r"\w", max_length=200)]

_NAMESAKES, _RELATED, _PASSAGES_OF_A_STEP = 5, 12, 3
_RESERVE_TOKENS = 300


class EntityTools:
    """Their docstrings are what the model is told."""

    def __init__(self, tokens: int) -> None:
        self._tokens = tokens - _RESERVE_TOKENS

    async def lookup_entity(self, run: ToolInvocation, name: _Name) -> str:
        """Get what this user's research has read so far about a person, organisation or place, with its sources."""
        view = await _view(run)
        if not (entities := [*map(view.entity, view.matching(name)[:_NAMESAKES])]):
            return _unknown(name)
        shown = self._within([_by_page(each.evidence) for each in entities])
        lines = [_described(view, each, own) for each in entities if (own := [x for x in shown if x in each.evidence])]
        return _result(lines, shown)

    async def find_connection(self, run: ToolInvocation, first: _Name, second: _Name) -> str:
        """Get the passages that connect two people, organisations or places in what this user's research has read."""
        view = await _view(run)
        starts, ends = (view.matching(name)[:2] for name in (first, second))
        if not (starts and ends):
            return _unknown(second if starts else first)
        chains = (view.connection(a, b) for a in starts for b in ends if a != b)
        if not (chain := next(filter(None, chains), None)):
            same = "Both names mean the same entity." * (starts[0] == ends[0])
            return same or f"No chain of up to {MOST_STEPS} passages connects them in what research has read."
        shown = self._within([_by_page(evidence)[:_PASSAGES_OF_A_STEP] for _, _, evidence in chain])
        lines = ["Each pair is named in one passage. Only its words say whether, and how, they are connected:"]
        for a, b, evidence in chain:
            names = {view.key_for(mention): mention.name for mention in evidence[0].passage.mentions}
            numbers = [f"[{n}]" for n, each in enumerate(shown, 1) if each in evidence]
            lines += [
                f"# {names[a]} and {names[b]}: {', '.join(numbers)}"
                if numbers
                else "(A step is left out for lack of room.)"
            ]
        return _result(lines, shown)

    def _within(self, lists: list[list[Evidence]]) -> list[Evidence]:
        """Take from each list in turn, for as long as there is room."""
        taken, left = list[Evidence](), self._tokens
        for each in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*lists))):
            if each not in taken:
                if (left := left - estimate_tokens(_rendered(1, each))) < 0 and taken:
                    break
                taken.append(each)
        return taken


async def _view(run: ToolInvocation) -> EntityView:
    if run.recorded is None:
        raise ToolFailedError("outside a mission, use `remit entities`")
    try:
        return await EntityView.current(run.recorded.deployment, run.recorded.task.id.user, ENTITIES)
    except RemitError as error:
        raise ToolFailedError(error.message) from None


def _unknown(name: str) -> str:
    return f"Research has not read of {' '.join(name.split())!r} yet."


def _by_page(evidence: Iterable[Evidence]) -> list[Evidence]:
    """One passage of each page, before a second of any."""
    pages: dict[str, list[Evidence]] = {}
    for each in evidence:
        pages.setdefault(each.reading.url, []).append(each)
    return [each for row in itertools.zip_longest(*pages.values()) for each in row if each]


def _described(view: EntityView, entity: Entity, shown: list[Evidence]) -> str:
    own = [mention for each in shown for mention in each.passage.mentions if view.key_for(mention) == entity.key]
    name, *others = sorted(
        {text for each in own for text in (each.name, each.spelling)}, key=lambda x: (x != entity.name, -len(x), x)
    )
    related = ", ".join(f"{mention.name} ({mention.kind})" for mention, _ in view.related(shown, entity.key)[:_RELATED])
    parts = [f"# {name} ({entity.kind})", others and f"also written {', '.join(others)}"]
    parts += [f"in {len(entity.evidence)} passages, of which {len(shown)} follow", related and f"named with {related}"]
    return "; ".join(filter(None, parts))


def _rendered(number: int, evidence: Evidence) -> str:
    reading = evidence.reading
    notes = (reading.published, f"read in mission {reading.mission}", f"kept as {reading.id}")
    return render(
        number,
        Source(reading.url, reading.title, (evidence.passage.text,), reading.seen_by),
        "; ".join(filter(None, notes)),
    )


def _result(lines: list[str], shown: list[Evidence]) -> str:
    return "\n\n".join(["\n".join(lines), *(_rendered(n, each) for n, each in enumerate(shown, 1)), HOW_TO_CITE])
