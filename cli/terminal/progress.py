"""What a mission is doing, pieced together from its live messages. They may be lost, so any may be missing."""

from dataclasses import dataclass, field
from typing import Literal

from ...api.mission_replies import EventReply
from ...base.json import Json
from ...events.values import NODE
from .reasons import reason_in

CallStatus = Literal["busy", "waiting", "good", "bad"]

HANDED = "handed to "

_KEPT_CHARS = 4000
_OUTCOMES = {"ok": "", "error": "failed", "invalid": "bad arguments", "timeout": "timed out"}


@dataclass
class ShownReply:
    """The text of one model reply, as far as it has streamed in."""

    text: str = ""
    is_complete: bool = False
    is_answer: bool = False


@dataclass
class ShownCall:
    """A tool call or question in the task tree, and how it stands."""

    tool: str
    status: CallStatus = "busy"
    note: str = ""


@dataclass
class ShownDelegation:
    """The place in a task's history where a child task began."""

    child: str
    label: str = ""
    """How the child came by its work, if not as a plain delegate."""


ShownItem = ShownReply | ShownCall | ShownDelegation


@dataclass
class MissionProgress:
    """What each task of a mission has said, called and delegated so far."""

    items: dict[str, dict[str, ShownItem]] = field(default_factory=dict)
    """For each task, what it has done, in order."""
    behind: str = ""
    """The earlier mission of its conversation that it waits for."""
    nodes: dict[str, str] = field(default_factory=dict)
    """For each task that is a node of a workflow, the node's name."""
    _seen: dict[str, int] = field(default_factory=dict)
    """For each task, the position of the last commit taken in."""

    @property
    def has_acted(self) -> bool:
        return any(not isinstance(item, ShownReply) for items in self.items.values() for item in items.values())

    def recall(self, events: list[EventReply]) -> None:
        """Takes in a page of the mission's log, for what happened before anyone listened."""
        for event in events:
            self._on_event(event["task"], {**event})
            self._seen[event["task"]] = event["position"]
            if event["type"] == "model_replied" and event["content"]:
                self._reply(event["task"], event["step"]).text = event["content"]["text"][:_KEPT_CHARS]

    def on_text(self, message: Json) -> None:
        reply = self._reply(message["task"], message["step"])
        if not reply.is_complete:
            reply.text = (("" if message.get("restart") else reply.text) + message.get("text", ""))[-_KEPT_CHARS:]

    def on_step(self, message: Json) -> list[str]:
        """Take in a commit's live message. Returns its news, a line for each piece."""
        if message["position"] <= self._seen.get(message["task"], 0):
            return []
        return [line for event in message["events"] if (line := self._on_event(message["task"], event))]

    def _on_event(self, task: str, event: Json) -> str:
        items = self.items.setdefault(task, {})
        self.behind = event.get("behind", "") if event["type"] in ("task_queued", "task_claimed") else self.behind
        match _with_node_named(event):
            case {"type": "model_requested", "step": step}:
                self._reply(task, step).text = ""  # After a takeover, the step begins again.
            case {"type": "model_replied", "step": step}:
                reply = self._reply(task, step)
                reply.is_complete, reply.is_answer = True, not event.get("tools")
                return "" if reply.is_answer else reply.text
            case {"type": "model_failed", "error": error}:
                return _because(f"model call failed ({error})", event)
            case {"type": "guardrail_ruled", "verdict": "warn" | "redact" as verdict, "guardrail": name}:
                return _because(f"the guardrail {name} {verdict}s", event)
            case {"type": "budget_exhausted" | "task_parked" as hold}:
                return "is parked" if hold == "task_parked" else "waits for a top-up"
            case {"type": "call_started", "call": call, "tool": tool}:
                items[call] = ShownCall(tool)
                return f"calls {tool}"
            case {"type": "call_proposed", "call": call, "tool": tool}:
                items[call] = ShownCall(tool, "waiting", "proposed")
                return f"proposes {tool}"
            case {"type": "proposal_decided", "tool": tool, "state": state}:
                return f"{tool} was {state}"
            case {"type": "question_asked", "call": call}:
                items[call] = ShownCall("ask", "waiting")
                return "asks a question"
            case {"type": "outcome_unknown" | "result_arrived_late"} as doubt:
                return _on_doubtful_write(items, doubt)
            case {"type": "task_delegated", "call": call, "child": child}:
                items[call], news = self._delegated(child, event)
                return news
            case {"type": "call_finished", "call": call, "outcome": outcome}:
                if not isinstance(items.get(call), ShownDelegation):
                    tool = _with_node_named(event).get("tool") or "an unknown tool"
                    note = reason_in(event).removeprefix(f"{event.get('tool')} ") or _OUTCOMES.get(
                        outcome, str(outcome)
                    )
                    items[call] = ShownCall(tool, "good" if outcome in ("ok", "settled") else "bad", note)
                    return f"{tool}: {note}" if note else ""
            case {"type": "task_ended", "state": state}:
                return state
        return ""

    def _delegated(self, child: str, event: Json) -> tuple[ShownDelegation, str]:
        agent = event.get("target_agent") or event.get("agent")
        if event.get("hands_off"):
            return ShownDelegation(child, f"{HANDED}{agent}"), f"hands off to {agent}"
        if part := event.get("part"):
            self.nodes[child] = part
            return ShownDelegation(child, f"node {part}"), f"calls node {part}"
        return ShownDelegation(child), f"delegates to {agent}"

    def _reply(self, task: str, step: int) -> ShownReply:
        reply = self.items.setdefault(task, {}).setdefault(f"step {step}", ShownReply())
        assert isinstance(reply, ShownReply)
        return reply


def _on_doubtful_write(items: dict[str, ShownItem], event: Json) -> str:
    call, tool = event["call"], event["tool"]
    if event["type"] == "outcome_unknown":
        items[call] = ShownCall(tool, "waiting", "outcome unknown")
        return f"the outcome of {tool} is unknown"
    if not event.get("despite"):
        return ""
    note = "double write" if event["despite"] == "run_again" else "possible double write"
    items[f"{call} late"] = ShownCall(tool, "bad", note)
    return f"{tool}: {note}"


def _with_node_named(event: Json) -> Json:
    tool = event.get("tool") or ""
    return event | {"tool": f"node {tool.removeprefix(NODE)}"} if tool.startswith(NODE) else event


def _because(what: str, event: Json) -> str:
    return ": ".join(filter(None, [what, reason_in(event)]))
