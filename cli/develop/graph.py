"""`remit graph`: draw a workflow. A node's name is only letters, digits, `_` and `-`."""

import sys
from contextlib import redirect_stdout

import click

from ...actors.workflow.loading import load_workflow
from ...base.errors import RemitError, suggestion
from ...base.json import Json
from ..invocation import Invocation, config_option, json_option, pass_invocation
from ..terminal import output
from ..terminal.sanitize import as_json
from ..terminal.workflow_tree import describe_node, tree

_SHAPES = {"tool": "[/{}/]", "model": "({})", "agent": "[[{}]]", "subgraph": "[[{}]]", "decision": "{{{}}}"}


@click.command()
@click.argument("name")
@click.option("--mermaid", is_flag=True, help="Print it as Mermaid.")
@json_option
@config_option
@pass_invocation
def graph(invocation: Invocation, name: str, mermaid: bool) -> None:
    """Draw an agent's workflow."""
    _show_graph(invocation, name.strip(), as_mermaid=mermaid)


def _show_graph(invocation: Invocation, name: str, *, as_mermaid: bool) -> None:
    settings = invocation.settings(required=True)
    if name not in (names := [each for each, agent in settings.agents.items() if agent.workflow]):
        raise RemitError("config", f"{settings.path} has no workflow {name!r}; {suggestion(name, names)}")
    with redirect_stdout(sys.stderr):  # Its file may print.
        drawing = load_workflow(name, settings).identity["workflow"]
    if invocation.json or as_mermaid:
        print(as_json(drawing) if invocation.json else _mermaid(drawing))
    else:
        output.console().print(tree(drawing))


def _mermaid(drawing: Json) -> str:
    # Numbered, because `end` and other plain words are Mermaid's own.
    ids = {"start": "n0", "end": "n1"} | {node["name"]: f"n{n}" for n, node in enumerate(drawing["nodes"], 2)}
    lines = ["flowchart TD", 'n0(["start"])', 'n1(["end"])']
    for node in drawing["nodes"]:
        label = f'"{node["name"]}<br>{describe_node(node).replace(chr(34), "#quot;").replace("<", "#lt;")}"'
        lines.append(ids[node["name"]] + _SHAPES.get(node["kind"], "[{}]").format(label))
    for edge in drawing["edges"]:
        arrow = "-.->" if edge["conditional"] else "==>" if len(edge["from"]) > 1 else "-->"
        sources, targets = (" & ".join(ids[name] for name in edge[end]) for end in ("from", "to"))
        lines.append(f"{sources} {arrow} {targets}")
    return "\n    ".join(lines)
