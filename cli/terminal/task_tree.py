"""A mission as a tree of its tasks and what each has done."""

from collections import defaultdict

from rich.console import RenderableType
from rich.spinner import Spinner
from rich.text import Text
from rich.tree import Tree

from ...api.mission_replies import Mission, TaskReply
from ...events.values import FINAL_STATES
from . import output
from .progress import HANDED, MissionProgress, ShownCall, ShownDelegation, ShownReply
from .sanitize import one_line

_STREAMING_CHARS = 600
_SPOKEN_CHARS = 300
_AS_STATE = {"busy": "working", "waiting": "input_required", "good": "completed", "bad": "failed"}


def task_tree(mission: Mission, progress: MissionProgress, *, is_live: bool = False) -> RenderableType:
    children: dict[str | None, dict[str, TaskReply]] = defaultdict(dict)
    for task in mission["tasks"]:
        children[task["parent"]][task["id"]] = task

    answering = {task["id"] for task in children[None].values()}

    def branch(task: TaskReply, label: str = "") -> Tree:
        node = Tree(_heading(task["id"], label or task["agent"], task["state"]), guide_style="dim")
        unplaced = dict(children[task["id"]])
        for item in progress.items.get(task["id"], {}).values():
            match item:
                case ShownDelegation(child, how) if child in unplaced:
                    answering.update([child] if task["id"] in answering and how.startswith(HANDED) else [])
                    node.children.append(branch(unplaced.pop(child), how))
                case ShownCall(tool, status, note):
                    is_abandoned = status in ("busy", "waiting") and task["state"] in FINAL_STATES
                    mark = output.state_mark("canceled" if is_abandoned else _AS_STATE[status])
                    node.add(Text.assemble(mark, " ", output.line(tool), "  ", output.line(note, "dim")))
                case ShownReply(is_complete=False) if is_live and task["state"] not in FINAL_STATES:
                    node.add(_streaming(item.text))
                # The root's answer is printed in full below the tree.
                case ShownReply(text) if text.strip() and not (item.is_answer and task["id"] in answering):
                    node.add(output.line(text, "italic dim", _SPOKEN_CHARS))
        if task["parent"] and task["state"] == "failed" and task["error"]:
            node.add(output.line(task["error"]["message"], "red", _SPOKEN_CHARS))
        node.children += map(branch, unplaced.values())
        return node

    if root := next(iter(children[None].values()), None):
        return branch(root)
    return Tree(_heading("", mission["agent"], mission["state"]), guide_style="dim")


def _heading(id: str, label: str, state: str) -> Text:
    name = output.line(label, "bold")
    return Text.assemble(
        output.state_mark(state), " ", name, "  ", output.state_word(state), "  ", output.line(id, "dim")
    )


def _streaming(text: str) -> Spinner:
    frame, text = Spinner("dots", style="cyan"), one_line(text)
    frame.start_time = 0  # Each frame has a new spinner, and all must keep one beat.
    frame.text = Text(text if len(text) <= _STREAMING_CHARS else "…" + text[-_STREAMING_CHARS:])
    return frame
