"""One mission, and one of its steps, for people to read."""

import sys

from rich.text import Text

from ...api.mission_replies import CitationReply, Mission
from ...api.missions import StepReply
from ...api.time_travel import SpentReply
from ...base.json import Json
from ..invocation import Invocation
from . import output, waiting
from .progress import MissionProgress
from .sanitize import as_json, inert
from .task_tree import task_tree


def print_mission(invocation: Invocation, mission: Mission, progress: MissionProgress) -> None:
    if "restricted" in mission:
        output.facts({"mission": mission["id"], "state": output.state_word(mission["state"]), "user": mission["user"]})
        output.say(("You see only what is yours to decide.\n", "dim"))
        print_waiting(invocation, mission, with_panels=True, stderr=False)
        return
    origin, erased = mission.get("forked_from"), mission.get("erased")
    facts = {
        "mission": output.line(mission["id"], "bold"),
        "state": output.state_word(mission["state"]),
        "erased": output.line(f"by {erased['by']} at {erased['at']}; its content is gone" if erased else ""),
        "title": output.line(mission["title"] or ""),
        "objective": output.line(mission["objective"] or ""),
        "user": output.line(mission["user"]),
        "origin": output.line(
            f"{origin['id']}, after step {origin['step']} of task {origin['task']}" if origin else ""
        ),
        "spent": spent(mission["usage"]),
        "trace": output.line(mission["trace_id"] or ""),
    }
    output.facts(facts)
    print()
    output.console().print(task_tree(mission, progress))
    if mission["result"] or mission["error"] or mission["double_writes"] or waiting.open_items(mission):
        print()
    print_outcome(invocation, mission, notes_to_stderr=False)
    for note in waiting.outage_notes(mission):
        output.say(output.line(note, "yellow"))
    print_waiting(invocation, mission, with_panels=True, stderr=False)


def spent(usage: SpentReply) -> str:
    return f"{usage['tokens']:,} tokens" + (f", cost {output.money(usage['cost'])}" if usage["cost"] else "")


def print_outcome(invocation: Invocation, mission: Mission, *, notes_to_stderr: bool = True) -> None:
    result = mission["result"]
    if result and result["data"] is not None:
        print(as_json(result["data"], indent=2), flush=True)
    elif result and result["text"]:
        print(inert(result["text"]), flush=True)
    if result and result["truncated"]:
        output.say(("The model reached its output limit, so this answer is incomplete.", "yellow"), stderr=True)
    for each in mission["left_out"]:
        output.say(output.line(each["message"], "yellow"), stderr=notes_to_stderr)
    _print_citation_notes(result["citations"] if result else [], stderr=notes_to_stderr)
    for artifact in result["artifacts"] if result else ():
        saving = waiting.command(invocation, mission["user"], "show", mission["id"], "--save", artifact["name"])
        about = output.line(f"{artifact['name']} ({artifact['size']:,} bytes):")
        output.say(("file ", "dim"), about, " ", output.line(saving, "bold"), stderr=notes_to_stderr)
    for each in mission["double_writes"]:
        output.say(output.line(each["message"], "bold red"), stderr=notes_to_stderr)
    if error := mission["error"]:
        cause = output.line(f"{error['message']} ({error['code']})")
        output.say((f"{mission['state']}: ", "bold red"), cause, stderr=notes_to_stderr)


def _print_citation_notes(citations: list[CitationReply], *, stderr: bool) -> None:
    for each in citations:
        causes = [cause] if (cause := _why_not_read(each)) else []
        causes += [f"“{quotation[:80]}” was not found" for quotation in each["unverified"]]
        if causes:
            about = output.line(f"{each['url'] or 'no source'}: {'; '.join(causes)}")
            output.say(("unverified ", "yellow"), about, stderr=stderr)
    if services := dict.fromkeys(name for each in citations for name in each["seen_by"].split(", ") if name):
        output.say(output.line(f"Sources came through outside services: {', '.join(services)}.", "dim"), stderr=stderr)


def _why_not_read(citation: CitationReply) -> str:
    if citation["unreadable"]:
        return "the page could not be read, and only a search's snippet of it was seen"
    if citation["snippet"]:
        return "a quotation is only in a search's snippet" if citation["retrieved"] else "only a snippet of it was seen"
    return "it was not retrieved" if citation["url"] and not citation["retrieved"] else ""


def print_waiting(invocation: Invocation, mission: Mission, *, with_panels: bool, stderr: bool) -> None:
    for item in waiting.open_items(mission):
        if with_panels:
            output.console(stderr=stderr).print(waiting.panel(item))
        if not item["yours"]:
            output.say(output.line(f"{item['id']} waits for {waiting.deciders(item, mission['user'])}."), stderr=stderr)
        for command in waiting.commands(invocation, mission["user"], mission["id"], item):
            output.say("  ", output.line(command, "bold"), stderr=stderr)
        print(file=sys.stderr if stderr else sys.stdout)


def print_step(step: StepReply) -> None:
    prompt, reply = step["prompt"], step["reply"]
    output.say(output.line(f"Step {step['step']} of task {step['task']}, by {step['agent']}@{step['version']}", "bold"))
    _section("system", prompt["system"])
    for tool in prompt.get("tools") or ():
        _section(f"offered tool {tool['name']}", f"{tool['description']}\n{as_json(tool['parameters'])}")
    if schema := prompt.get("output_schema"):
        _section("output schema", as_json(schema))
    for message in prompt["messages"]:
        label = f"{'error' if message.get('is_error') else 'result'} of {message.get('tool')}"
        _section(label if message["role"] == "tool" else message["role"], _words(message))
    _section("reply", _words(reply) if reply is not None else "(none recorded)", "bold green")
    if usage := step["usage"]:
        counts = f"{usage.get('input_tokens', 0):,} tokens in, {usage.get('output_tokens', 0):,} out"
        output.say("\n", (counts + (" (estimated)" if usage.get("estimated") else ""), "dim"))


def _words(message: Json) -> str:
    calls = [f"→ {call['name']}({call['arguments']})" for call in message.get("calls") or ()]
    attached = [
        f"+ {each['name']} ({each['media_type']}, about {each['tokens']:,} tokens)"
        for each in message.get("attachments") or ()
    ]
    return "\n".join(filter(None, [message.get("text"), *attached, *calls]))


def _section(label: str, text: str, style: str = "bold cyan") -> None:
    output.say(Text("\n"), output.line(label, style), "\n", output.quoted(text))
