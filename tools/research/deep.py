"""The shipped workflow `deep_research`: plan, search in parallel, find the gaps, search again, and write."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from ...events.values import estimate_tokens
from ..workflow.graph import END, START, Workflow
from ..workflow.state import Extend, Replace

_ROUNDS = 3
_QUERIES = 4
_RESERVE_TOKENS = 5000
"""For the instructions and the reply of one model call."""
_CUT = "\n[The rest of these findings is left out, for lack of room. A report must say so.]"


@dataclass
class DeepResearchState:  # noqa: D101  A docstring would enter the workflow's schema, and so its version.
    objective: Replace[str]
    context: Replace[str] = ""
    queries: Replace[Annotated[list[str], Meta(description=f"Up to {_QUERIES} web searches.")]] = field(
        default_factory=list
    )
    asked: Extend[list[str]] = field(default_factory=list)
    findings: Extend[list[str]] = field(default_factory=list)
    rounds: Replace[int] = 0
    room: Replace[int] = 0
    """The tokens that the findings may take in one prompt."""
    report: Replace[str] = ""


def _new_queries(state: DeepResearchState) -> list[str]:
    fresh = [query for query in dict.fromkeys(each.strip()[:400] for each in state.queries) if query not in state.asked]
    return [*filter(None, fresh)][:_QUERIES] or ([] if state.asked else [state.objective[:400]])


def _question(state: DeepResearchState) -> str:
    return f"Question: {state.objective}" + (f"\n\nContext: {state.context}" if state.context else "")


def _with_findings(state: DeepResearchState) -> str:
    """The question with the findings so far.

    Each search gets an equal share of the room, and loses its weakest sources first.
    """
    chars = max(state.room, 0) * 3 // max(len(state.findings), 1)
    fits = sum(map(estimate_tokens, state.findings)) <= state.room
    kept = (each if fits else _cut(each, chars) for each in state.findings)
    searches = "\n\n".join(f"Search: {query}\n{found}" for query, found in zip(state.asked, kept, strict=True))
    return f"{_question(state)}\n\n{searches}"


def _cut(findings: str, size: int) -> str:
    data = findings.encode()
    return findings if len(data) <= size else data[:size].decode(errors="ignore") + _CUT


def _may_look_again(state: DeepResearchState) -> bool:
    """Whether rounds and tokens are left for another search.

    Looking for gaps takes one prompt, and the next search about doubles the prompts that write and correct.
    """
    return state.rounds < _ROUNDS and sum(map(estimate_tokens, state.findings)) * 5 // 2 + _RESERVE_TOKENS <= state.room


workflow = Workflow(DeepResearchState, result="report")
workflow.model(
    "plan",
    _question,
    into="queries",
    instructions="Plan the web searches that together answer the question. Give each its own aspect.",
)
workflow.tool("search", "research", lambda _, query: {"query": query}, into="findings", each=_new_queries, retries=1)


@workflow.node(visits=_ROUNDS)
def take_stock(state: DeepResearchState, tokens_left: int) -> dict[str, object]:
    # Half, so that a report whose citations fail can go back to the model.
    return {"asked": _new_queries(state), "rounds": state.rounds + 1, "room": tokens_left // 2 - _RESERVE_TOKENS}


workflow.model(
    "find_gaps",
    _with_findings,
    into="queries",
    instructions="Give the web searches that would close what the findings leave open or in conflict. "
    "Give none if they answer the question.",
)
workflow.model(
    "write",
    _with_findings,
    into="report",
    instructions="Write a report that answers the question from the findings alone, in the question's language. "
    "Say where sources agree, where they conflict, and what stayed open or could not be read. "
    'Put a footnote such as [^1] after each claim, and end with a line [^1]: ADDRESS "words copied exactly" for each.',
)
workflow.edge(START, "plan", "search", "take_stock")
workflow.branch(
    "take_stock", lambda state: "find_gaps" if _may_look_again(state) else "write", to=["find_gaps", "write"]
)
workflow.branch("find_gaps", lambda state: "search" if _new_queries(state) else "write", to=["search", "write"])
workflow.edge("write", END)
