"""A workflow that was checked as a whole, and how its nodes follow each other."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

from msgspec import json

from ...base.errors import suggestion
from ...base.json import Json
from ...base.text import quoted
from .graph import END, START, Edge, Node, Workflow
from .pydantic_state import state_type


class Layout:
    """A workflow's graph, checked for dangling edges, dead ends and unbounded cycles, and indexed for a run."""

    def __init__(self, workflow: Workflow) -> None:
        """Raises ValueError for a mistake in the declaration."""
        self.nodes = dict(workflow._nodes)
        self.state, self.result = state_type(workflow._state), workflow._result
        self.leaving: dict[str, list[Edge]] = defaultdict(list)
        self._after: dict[str, set[str]] = defaultdict(set)
        self._before: dict[str, set[str]] = defaultdict(set)
        self.edges = list({edge if edge.choose else _key(edge): edge for edge in workflow._edges}.values())
        for edge in self.edges:
            self._check_ends(edge)
            for source in edge.sources:
                self.leaving[source].append(edge)
                self._after[source].update(edge.targets)
                for target in edge.targets:
                    self._before[target].add(source)
        self._check_fields()
        self._check_paths()
        self.passed = lru_cache(256)(self._passed)

    def drawing(self) -> Json:
        """The nodes and edges as JSON, for the directory."""
        edges = [{"from": each.sources, "to": each.targets, "conditional": bool(each.choose)} for each in self.edges]
        return json.decode(json.encode({"nodes": [*map(_drawn, self.nodes.values())], "edges": edges}))

    def _passed(self, reached: tuple[str, ...], running: tuple[str, ...]) -> str:
        """A digest of what a run relies on: the nodes it is at, and every node and edge on the ways there."""
        above = _reachable(self._before, [source for name in running for source in self._before[name]] + [*reached])
        nodes = {name: _identity(self.nodes.get(name)) for name in above.union(running)}
        edges = {_key(edge) for name in above for edge in self.leaving[name]}
        return hashlib.sha256(json.encode([nodes, sorted(edges)], order="sorted")).hexdigest()[:16]

    def _check_ends(self, edge: Edge) -> None:
        for names, terminal in ((edge.sources, START), (edge.targets, END)):
            for name in names:
                if name != terminal and name not in self.nodes:
                    way = f"from {', '.join(edge.sources)} to {', '.join(edge.targets)}"
                    hint = suggestion(name, [*self.nodes, terminal])
                    raise ValueError(f"the edge {way} dangles: there is no node {quoted(name)}; {hint}")

    def _check_fields(self) -> None:
        named = {f"node '{node.name}' writes": node.into for node in self.nodes.values() if isinstance(node.into, str)}
        for who, field in (named | ({"the result is": self.result} if self.result else {})).items():
            if field not in (fields := self.state.fields):
                missing = f"which {self.state.kind.__name__} does not declare; {suggestion(field, fields)}"
                raise ValueError(f"{who} the field {quoted(field)}, {missing}")

    def _check_paths(self) -> None:
        reached, ending = _reachable(self._after, [START]), _reachable(self._before, [END])
        for name in self.nodes:
            if name not in reached:
                raise ValueError(f"node '{name}' is unreachable: no edges lead to it from START")
        for name in (*reversed(self.nodes), START):
            if name not in ending:
                raise ValueError(f"node '{name}' is a dead end: no edges lead from it to END")
        unbounded = {name for name, node in self.nodes.items() if node.visits is None}
        try:
            TopologicalSorter({name: self._before[name] & unbounded for name in sorted(unbounded)}).prepare()
        except CycleError as error:
            cycle = " -> ".join(error.args[1])
            raise ValueError(f"the cycle {cycle} has no bound; give one of its nodes visits=N") from None


def follow(
    layout: Layout, done: Iterable[str], arrived: dict[str, list[str]], choose: Callable[[Edge], Iterable[str]]
) -> list[str]:
    """The nodes that can run once these are done. `arrived` is updated: for each open join, who has reached it."""
    ready: dict[str, None] = {}
    for name in done:
        for edge in layout.leaving[name]:
            if len(edge.sources) > 1:
                (there := arrived.setdefault(key := _key(edge), [])).append(name)
                if len(there) < len(edge.sources) or not set(there).issuperset(edge.sources):
                    continue
                del arrived[key]
            ready |= dict.fromkeys(choose(edge) if edge.choose else edge.targets)
    return [name for name in ready if name != END]


def missing_at(layout: Layout, join: str, there: Iterable[str]) -> str:
    edge = next(edge for edge in layout.edges if _key(edge) == join)
    return f"{', '.join(edge.targets)} waits for {', '.join(sorted(set(edge.sources).difference(there)))}"


@lru_cache(4096)
def _key(edge: Edge) -> str:
    shape = json.encode([sorted(edge.sources), sorted(edge.targets), bool(edge.choose)])
    return hashlib.sha256(shape).hexdigest()[:12]


def _reachable(steps: Mapping[str, set[str]], origins: Iterable[str]) -> set[str]:
    found, waiting = set(origins), list(origins)
    while waiting:
        waiting += (new := steps.get(waiting.pop(), set()) - found)
        found |= new
    return found


def _identity(node: Node | None) -> object:
    return node and [node.kind, bool(node.each), node.target if node.kind in ("tool", "agent") else None]


def _drawn(node: Node) -> Json:
    uses = node.target if isinstance(node.target, str) else None
    return {"name": node.name, "kind": node.kind, "uses": uses, "each": bool(node.each), "visits": node.visits}
