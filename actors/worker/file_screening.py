"""Showing guardrails the text of the files that a tool returns, or that go to a remote agent."""

import codecs
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from msgspec import json

from ...broker.deployment import Deployment
from ...events.task import Task
from ...tools.file import File, parts_of
from ...tools.guardrail import Check, Guard, Screening, Verdict, screen
from ...tools.threads import run_in_thread
from ..decisions.context import Agent
from .call_files import CallFiles

MAX_SCREENED_BYTES = 16 << 20
"""A guardrail gets a file's text whole, since a cut could hide what it looks for."""


async def screen_with_files(deployment: Deployment, agent: Agent, task: Task | None, check: Check) -> Screening:
    """The verdicts on a text and, for a call that has yet to run, on the files that it would send."""
    screening = await screen(agent.guards, check)
    if screening.blocked or not (task and check.phase == "before_tool" and sends_files(agent, check.tool)):
        return screening
    key = await deployment.keys.for_mission(task.id.user, task.id.mission)
    check = replace(check, arguments=json.decode(screening.text))
    if key is None:
        return screening
    with closing(CallFiles(deployment, key, task)) as given:
        files = await given.get((check.arguments or {}).get("files", ()))
        return (await screen_files(agent.guards, check, screening, files.values()))[0]


def sends_files(agent: Agent, tool: str) -> bool:
    return agent.planner is not None and tool in agent.planner.tools_that_send_files


async def screen_files(
    guards: Sequence[Guard], check: Check, screening: Screening, files: Iterable[File]
) -> tuple[Screening, tuple[File, ...]]:
    """Adds the verdicts on each file to those on its call, and gives the files as redacted."""
    if not (asked := [guard for guard in guards if check.phase in guard.phases]):
        return screening, () if screening.blocked else tuple(files)
    verdicts, kept = list(screening.verdicts), list[File]()
    for file in files:
        if Screening("", tuple(verdicts)).blocked:
            break
        if (encoding := await run_in_thread(partial(_encoding_of, file))) is None:
            kept.append(file)
            continue
        if file.size > MAX_SCREENED_BYTES:
            why = f"{file.name}: a guardrail can check a text file of at most {MAX_SCREENED_BYTES >> 20} MiB"
            verdicts.append((asked[0].name, Verdict.block(why)))
            break
        text = file.content.decode(encoding)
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


def _encoding_of(file: File) -> str | None:
    """None if it is binary. Latin-1 stands for any other encoding, since it keeps all bytes."""
    with file.open() as reader:
        encoding = "utf-16" if reader.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8"
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for part in parts_of(file):
            decoder.decode(part)
        decoder.decode(b"", final=True)
    except UnicodeError:
        return None if any(b"\0" in part for part in parts_of(file)) else "latin-1"
    return encoding
