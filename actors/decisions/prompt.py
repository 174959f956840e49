"""What a model is sent. It is rebuilt from events and the agent's definition, and never stored.

`show --step` rebuilds past prompts with this code, so its wording is as fixed as a stored format.
"""

import hashlib
from collections.abc import Hashable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from msgspec import json
from msgspec.structs import replace

from ...events.content import CallResult, Peer, Skill
from ...events.definition import Definition
from ...events.reading import READERS
from ...events.task import Call, Step, Task
from ...events.transcript import Transcript
from ...events.values import INSTRUCTIONS, Attachment, FileRef, Message, Prompt, ToolSpec, estimate_tokens
from ...events.written import WrittenPrompt
from .instructions import instructions_of
from .shortening import within_one_request
from .tool_offer import reader_for, toolbox_of
from .written_prompt import WrittenMessages

_TOKENS = attrgetter("tokens")
_FINE = ("ok", "settled")
_LEFT_OUT = (
    "[The start of this conversation is left out here, for lack of room. Say so if your answer may depend on it.]\n\n"
)


class PromptMemory:
    """What one run of a task has made of its earlier steps, so that each prompt adds only the new ones."""

    def __init__(self) -> None:
        self._steps: tuple[Step, ...] = ()
        self._messages: list[Message] = []
        self._made: dict[Hashable, Any] = {}
        self.written = WrittenMessages(first_message, _result)

    def written_transcript(self, task: Task, earlier: Sequence[Message]) -> Transcript:
        return Transcript.of(self.written.of(task, earlier), self._made)

    def transcript(self, opening: list[Message], steps: tuple[Step, ...]) -> Transcript:
        if steps[: len(self._steps)] != self._steps:
            self._steps, self._messages = (), []
        for step in steps[len(self._steps) :]:
            self._messages += _messages(step)
        self._steps = steps
        return Transcript.of(opening + self._messages, self._made)


def build_prompt(
    task: Task, definition: Definition, earlier: Sequence[Message] = (), memory: PromptMemory | None = None
) -> Prompt:
    if task.prompt:
        return _written(task, task.prompt, earlier, memory)
    tools = offered_tools(task, definition)
    messages = [*earlier, first_message(task)]
    messages[0] = replace(messages[0], text=_left_out(task) + messages[0].text)
    transcript = (memory or PromptMemory()).transcript(messages, steps_of(task))
    if task.files:
        transcript = Transcript.of(within_one_request(transcript), transcript.made)
    system, schema = definition.system + instructions_of(task), definition.schema_for(task.start.content.skill)
    if schema is not None:
        system += f"\n\nGive your final answer as JSON alone, fitting this schema: {json.encode(schema).decode()}"
    return Prompt(system.strip(), transcript if memory else tuple(transcript), tuple(tools), schema)


def _written(task: Task, prompt: WrittenPrompt, earlier: Sequence[Message], memory: PromptMemory | None) -> Prompt:
    transcript = (memory or PromptMemory()).written_transcript(task, earlier)
    if task.files:
        transcript = Transcript.of(within_one_request(transcript), transcript.made)
    messages = transcript if memory else tuple(transcript)
    return Prompt(prompt.system or "", messages, prompt.tools or (), prompt.output_schema)


def offered_tools(task: Task, definition: Definition) -> list[ToolSpec]:
    toolbox = toolbox_of(task, definition)
    tools = [*toolbox.specs(toolbox.always), definition.ask]
    if definition.delegate:
        tools.append(_with_peers(definition.delegate, definition, task.peers))
    if definition.find_agents:
        tools.append(definition.find_agents)
    if spec := definition.handoff:
        properties = spec.parameters["properties"] | {"agent": {"type": "string", "enum": [*definition.handoffs]}}
        description = spec.description + _describe_successors(task)
        tools.append(replace(spec, description=description, parameters=spec.parameters | {"properties": properties}))
    tools += [*toolbox.find_tools, *toolbox.specs(toolbox.found_by(task)), *reader_for(task, definition)]
    return tools


def steps_of(task: Task) -> tuple[Step, ...]:
    return (*task.history, task.current_step) if task.current_step and task.current_step.number else ()


def task_tokens(task: Task, definition: Definition) -> int:
    """An estimate of the task's own part of its next prompt."""
    others = instructions_of(task) + _describe_peers(definition, task.peers) + _describe_successors(task)
    others += "".join(json.encode(spec).decode() for spec in reader_for(task, definition))
    fixed = estimate_tokens(_left_out(task) + _first_text(task) + others)
    fixed += sum(each.tokens for call in _opening_calls(task) for each in call.result.shown)
    recalled = sum(map(_TOKENS, task.recalled.tasks)) if task.recalled else 0
    if task.recalled and task.recalled.inherited:  # It was opened apart from its conversation, as from an export.
        recalled += task.recalled.inherited.tokens
    return fixed + recalled + sum(map(_TOKENS, steps_of(task)))


def retold(task: Task, *, brief: bool = False, same_ids: bool = False) -> tuple[Message, ...]:
    """Return an earlier task's messages for a conversation. Empty if a guardrail stopped or still holds any of it."""
    # The steps of an agent's code may be those of several sub-agents, and make no one conversation.
    held, brief = task.is_held_by_guardrail, brief or task.by_code
    steps = [step for step in steps_of(task) if step.calls and step.finish != "planned" and not brief]
    steps = steps[:-1] if task.successor and task.steps else steps
    if held or (task.end and task.end.error == "blocked") or (task.successor and not (steps or task.by_code)):
        return ()
    messages = [Message("user", opening_of(task)) if brief and not task.by_code else first_message(task)]
    for step in steps:
        calls = tuple(
            replace(call.request, id=call.request.id if same_ids else _retold_id(task, call.id), extra=None)
            for call in step.calls
        )
        messages.append(Message("assistant", step.reply.text, calls))
        for call, asked in zip(step.calls, calls, strict=True):
            text = call.result.text if call.status == "finished" else "[The task ended before this call had a result.]"
            messages.append(replace(_result(call), text=text, call_id=asked.id))
    if task.successor:
        last = "[The conversation was handed to another agent.]"
    elif task.end is None:
        last = "[This is being tried again, and has not ended.]"
    else:
        last = (
            task.end.content.text
            if task.end.state == "completed"
            else f"[This ended as {task.end.state}: {task.end.content.error}]"
        )
    return (*messages, Message("assistant", last or "[No answer.]"))


def _left_out(task: Task) -> str:
    return _LEFT_OUT if task.recalled and task.recalled.left_out else ""


def _retold_id(task: Task, call: str) -> str:
    """Make the call id of a retold step, for a task that was recalled without `same_ids`."""
    return hashlib.sha256(f"{task.id} {call}".encode()).hexdigest()[:9]


def _describe_successors(task: Task) -> str:
    return "".join(_describe(Peer(peer.name, peer.description)) for peer in task.successors)


def opening_of(task: Task) -> str:
    if task.opening is not None:
        return task.opening
    assignment = task.start.content
    parts = [assignment.objective]
    if assignment.skill:
        parts.append(f"Skill asked for: {assignment.skill}")
    if assignment.context:
        parts.append(f"Context: {assignment.context}")
    if assignment.inputs is not None:
        parts.append(f"Inputs: {json.encode(assignment.inputs).decode()}")
    is_read = any(call.tool in READERS or call.tool.startswith(READERS[-1]) for call in _opening_calls(task))
    return "\n\n".join([*parts, *(_describe_file(replace(f, excerpt="") if is_read else f) for f in assignment.files)])


def has_attachments(task: Task) -> bool:
    """Whether the task's own part of its next prompt holds an image or a PDF."""
    calls = (*_opening_calls(task), *(call for step in steps_of(task) for call in step.calls))
    return any(call.result.shown for call in calls)


def _opening_calls(task: Task) -> tuple[Call, ...]:
    opened = task.opened if task.steps else task.current_step
    return tuple(call for call in opened.calls if call.tool != INSTRUCTIONS) if opened else ()


def first_message(task: Task) -> Message:
    attachments = tuple(each for call in _opening_calls(task) for each in _attachments(call.result))
    return Message("user", _first_text(task), attachments=attachments)


def _attachments(result: CallResult) -> tuple[Attachment, ...]:
    files = ((each.file, each.tokens, each.pages) for each in result.shown)
    return tuple(
        Attachment(file.name, file.media_type, tokens, file.blob, file.from_mission, size=file.size, pages=pages)
        for file, tokens, pages in files
    )


def _first_text(task: Task) -> str:
    parts = [opening_of(task)]
    parts += [f"{c.request.name}({c.request.arguments}) gave:\n{c.result.text}" for c in _opening_calls(task)]
    if task.current_step and (first := task.history[0].number if task.history else task.current_step.number) > 1:
        parts.append(f"[Your first {first - 1} steps on this are left out below, to fit the context window.]")
    return "\n\n".join(parts)


def _describe_file(file: FileRef) -> str:
    heading = f"File {json.encode(file.name).decode()} ({file.media_type}, {file.size} bytes)"
    if not file.excerpt:
        return heading
    # Three bytes of slack are for a byte order mark.
    return f"{heading}{', which begins' if len(file.excerpt.encode()) + 3 < file.size else ''}:\n{file.excerpt}"


def _messages(step: Step) -> Iterator[Message]:
    yield Message("assistant", step.reply.text, step.reply.calls, step.reply.extra)
    yield from map(_result, step.calls)
    if step.correction is not None:
        yield Message("user", step.correction)


def _result(call: Call) -> Message:
    asked, result, failed = call.request, call.result, call.outcome not in _FINE
    attachments = _attachments(result) if result.shown else ()
    return Message("tool", result.text, call_id=asked.id, tool=asked.name, is_error=failed, attachments=attachments)


def _with_peers(spec: ToolSpec, definition: Definition, peers: tuple[Peer, ...]) -> ToolSpec:
    properties, required = dict(spec.parameters["properties"]), spec.parameters["required"]
    if not definition.find_agents:
        properties["agent"] = {"type": "string", "enum": [peer.name for peer in peers]}
    if definition.find_agents or any(peer.skills for peer in peers):
        properties["skill"] = {"type": "string", "description": "Without 'agent', one that has this skill is chosen."}
    else:
        required = ["agent", *required]
    parameters = spec.parameters | {"properties": properties, "required": required}
    return replace(spec, description=spec.description + _describe_peers(definition, peers), parameters=parameters)


def _describe_peers(definition: Definition, peers: tuple[Peer, ...]) -> str:
    """Describe the peers that the configuration names. The rest may be very many, and are for `find_agents`."""
    if not peers:
        return ""
    agents = [peer for peer in peers if peer.name in definition.delegates]
    skills = {
        skill.name: skill
        for peer in reversed(peers)
        for skill in peer.skills
        if peer.name in definition.delegates or f"skill:{skill.name}" in definition.delegates
    }
    listed = ((" The agents:", agents), ("\nThe skills:", skills.values()))
    return "".join(heading + "".join(map(_describe, entries)) for heading, entries in listed if entries)


def _describe(entry: Peer | Skill) -> str:
    inputs = f" Its inputs must fit: {json.encode(entry.input_schema).decode()}" if entry.input_schema else ""
    return f"\n- {entry.name}{': ' if entry.description else ''}{entry.description}{inputs}"
