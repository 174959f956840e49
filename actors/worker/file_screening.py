"""Showing guardrails the text of the files that a tool returns, or that go to a remote agent."""

import codecs
from collections.abc import Iterable, Sequence
from dataclasses import replace

from msgspec import json

from ...broker.deployment import Deployment
from ...events.task import Task
from ...tools.context import File
from ...tools.guardrail import Check, Guard, Screening, Verdict, screen
from ..decisions.context import Agent


async def screen_with_files(deployment: Deployment, agent: Agent, task: Task | None, check: Check) -> Screening:
    """The verdicts on a text and, for a call that has yet to run, on the files that it would send."""
    screening = await screen(agent.guards, check)
    if screening.blocked or not (task and check.phase == "before_tool" and sends_files(agent, check.tool)):
        return screening
    key = await deployment.keys.for_mission(task.id.user, task.id.mission)
    check = replace(check, arguments=json.decode(screening.text))
    files = [
        File(name, await deployment.blobs.get_file(task.id, key, file), file.media_type)
        for name, file in task.files.items()
        if key and name in (check.arguments or {}).get("files", ())
    ]
    return (await screen_files(agent.guards, check, screening, files))[0]


def sends_files(agent: Agent, tool: str) -> bool:
    return agent.planner is not None and tool in agent.planner.tools_that_send_files


async def screen_files(
    guards: Sequence[Guard], check: Check, screening: Screening, files: Iterable[File]
) -> tuple[Screening, tuple[File, ...]]:
    """Adds the verdicts on each file to those on its call, and gives the files as redacted."""
    verdicts, kept = list(screening.verdicts), list[File]()
    for file in files:
        if Screening("", tuple(verdicts)).blocked:
            break
        if (read := _read(file.content)) is None:
            kept.append(file)
            continue
        text, encoding = read
        after, found = await _screen_text(guards, replace(check, file=file.name), text)
        # A reason is stored, and a redacted file is not repeated in it.
        verdicts += [(name, Verdict(v.action, f"{file.name}: {v.reason}")) for name, v in found if v.action != "pass"]
        kept.append(file if after == text else File(file.name, after.encode(encoding, "replace"), file.media_type))
    if Screening("", tuple(verdicts)).blocked:
        return Screening(screening.text, tuple(each for each in verdicts if each[1].action != "ask")), ()
    return Screening(screening.text, tuple(verdicts)), tuple(kept)


async def _screen_text(guards: Sequence[Guard], check: Check, text: str) -> tuple[str, tuple[tuple[str, Verdict], ...]]:
    if check.phase != "before_tool":
        found = await screen(guards, replace(check, text=text))
        return found.text, found.verdicts
    # Guardrails of this phase expect the call's arguments, as JSON.
    arguments = (check.arguments or {}) | {"content": text}
    found = await screen(guards, replace(check, text=json.encode(arguments).decode(), arguments=arguments))
    after = json.decode(found.text).get("content")
    return after if isinstance(after, str) else "", found.verdicts


def _read(content: bytes) -> tuple[str, str] | None:
    """Its text and encoding, unless it is binary. Latin-1 stands for any other encoding, since it keeps all bytes."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = "utf-16" if is_wide else "utf-8"
    try:
        return content.decode(encoding), encoding
    except UnicodeError:
        return None if b"\0" in content else (content.decode("latin-1"), "latin-1")
