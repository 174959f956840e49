"""`remit graph`. A node's name is only letters, digits, `_` and `-`."""

import sys
from collections import Counter, defaultdict
from contextlib import redirect_stdout

from rich.text import Text
from rich.tree import Tree

from ..base.errors import RemitError, suggestion
from ..base.json import Json
from . import output
from .invocation import Invocation
from .sanitize import as_json

_SHAPES = {"tool": "[/{}/]", "model": "({})", "agent": "[[{}]]", "subgraph": "[[{}]]", "decision": "{{{}}}"}


def show_graph(invocation: Invocation, name: str, *, as_mermaid: bool) -> None:
    from ..actors.workflow.loading import load_workflow

    settings = invocation.settings(required=True)
    if name not in (names := [each for each, agent in settings.agents.items() if agent.workflow]):
        raise RemitError("config", f"{settings.path} has no workflow {name!r}; {suggestion(name, names)}")
    with redirect_stdout(sys.stderr):  # Its file may print.
        drawing = load_workflow(name, settings).identity["workflow"]
    if invocation.json or as_mermaid:
        print(as_json(drawing) if invocation.json else mermaid(drawing))
    else:
        output.console().print(tree(drawing))


def mermaid(drawing: Json) -> str:
    # Numbered, because `end` and other plain words are Mermaid's own.
    ids = {"start": "n0", "end": "n1"} | {node["name"]: f"n{n}" for n, node in enumerate(drawing["nodes"], 2)}
    lines = ["flowchart TD", 'n0(["start"])', 'n1(["end"])']
    for node in drawing["nodes"]:
        label = f'"{node["name"]}<br>{_about(node).replace(chr(34), "#quot;").replace("<", "#lt;")}"'
        lines.append(ids[node["name"]] + _SHAPES.get(node["kind"], "[{}]").format(label))
    for edge in drawing["edges"]:
        arrow = "-.->" if edge["conditional"] else "==>" if len(edge["from"]) > 1 else "-->"
        sources, targets = (" & ".join(ids[name] for name in edge[end]) for end in ("from", "to"))
        lines.append(f"{sources} {arrow} {targets}")
    return "\n    ".join(lines)


def tree(drawing: Json) -> Tree:
    """A chain runs down the page and branches are indented. A join follows the branches that lead to it."""
    nodes, seen, arrivals = {node["name"]: node for node in drawing["nodes"]}, set[str](), Counter[int]()
    leaving, path = defaultdict[str, list[tuple[int, Json]]](list), dict[str, None]()
    for number, edge in enumerate(drawing["edges"]):
        for source in edge["from"]:
            leaving[source].append((number, edge))

    def draw(name: str, on: Tree, mark: str) -> list[Json]:
        """Returns the joins that it completed."""
        joins: list[Json] = []
        while True:
            if name in seen or name == "end":
                again = f"↺ {name}" if name in path else f"{name} (see above)"
                on.add(Text.assemble(mark, "end" if name == "end" else again, style="dim"))
                return joins
            seen.add(name)
            path[name] = None
            about = _about(nodes[name]) if name in nodes else ""
            here = on.add(Text.assemble(mark, output.line(name, "bold"), "  ", output.line(about, "dim")))
            ways = []
            for number, edge in leaving[name]:
                if len(edge["from"]) == 1:
                    ways += [(target, "if chosen: " * edge["conditional"]) for target in edge["to"]]
                else:
                    arrivals[number] += 1
                    joins += [edge] * (arrivals[number] == len(edge["from"]))
            if len(ways) != 1:
                completed = [join for target, how in ways for join in branch(target, here, how)]
                ways = [(target, f"after {', '.join(join['from'])}: ") for join in completed for target in join["to"]]
                if len(ways) != 1:
                    return joins + [join for target, how in ways for join in branch(target, on, how)]
            ((name, mark),) = ways
            mark = mark or "then " * (on is not top)  # Under a branch, a chain would look like another fork.

    def branch(name: str, below: Tree, mark: str) -> list[Json]:
        depth = len(path)
        joins = draw(name, chain := Tree(""), mark)
        while len(path) > depth:
            path.popitem()
        first, *rest = chain.children
        first.children += rest
        below.children.append(first)
        return joins

    top, waiting = Tree("", hide_root=True), [("start", "")]
    while waiting:
        name, mark = waiting.pop(0)
        waiting += [(to, f"after {', '.join(join['from'])}: ") for join in draw(name, top, mark) for to in join["to"]]
    return top


def _about(node: Json) -> str:
    kind = " ".join(filter(None, (node["kind"], node["uses"])))
    visits = node["visits"] and f"at most {node['visits']} visits"
    return ", ".join(filter(None, (kind, node["each"] and "for each item", visits)))
