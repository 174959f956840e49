"""A workflow drawn as a tree, for `remit graph` and `remit agents NAME`."""

from collections import Counter, defaultdict

from rich.text import Text
from rich.tree import Tree

from ...base.json import Json
from . import output


def tree(drawing: Json) -> Tree:
    """Draw a workflow: a chain runs down the page, branches are indented, and a join follows its branches."""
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
            about = describe_node(nodes[name]) if name in nodes else ""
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


def describe_node(node: Json) -> str:
    kind = " ".join(filter(None, (node["kind"], node["uses"])))
    visits = node["visits"] and f"at most {node['visits']} visits"
    return ", ".join(filter(None, (kind, node["each"] and "for each item", visits)))
