"""The built-in tool that reads a task's files and the results that were cut."""

import asyncio

from msgspec import Struct
from msgspec.structs import replace

from ....base.errors import RemitError, suggestion
from ....base.json import Json
from ....base.text import quoted
from ....events.content import ShownFile
from ....events.definition import Definition, FileReading
from ....events.ids import TaskId, task_of
from ....events.values import FileRef
from ....tools.base import Recorded, Tool, ToolFailedError, ToolInvocation
from ....tools.documents.document import FileContent
from ....tools.guardrail import Guard, Screening, Verdict
from ....tools.output import ToolOutput
from ....tools.reading.parts import lines_with, page_range, part_of, sheets_of, span_of_pages
from ...turns import TurnReader
from .library import Library, OpenedFile, screened
from .showing import Room, Showing, show

_NOTES_CHARS = 1200
"""Kept free in a result, so that it is never cut."""
_LEAST_CHARS = 300


class ReadOutput(ToolOutput, frozen=True):
    """A result of the reading tool."""

    shown: tuple[ShownFile, ...] = ()
    unread: str = ""
    verdicts: tuple[tuple[str, Verdict], ...] = ()
    """Those on the whole text, which the part that is given no longer shows."""
    failed: bool = False


class _Asked(Struct, frozen=True):
    name: str
    start: int = 0
    pages: str = ""
    search: str = ""


class FileReader(Tool):
    """The reading tool of one agent."""

    def __init__(
        self, library: Library, definition: Definition, reading: FileReading, guards: tuple[Guard, ...]
    ) -> None:
        super().__init__(spec=reading.spec, effect="read", is_part_of_agent=True, timeout_seconds=3600)
        self._library, self._definition, self._accepted, self._guards = library, definition, reading.media, guards

    def validate(self, arguments: Json) -> Json:
        """Models also write a page as a number, and null for what they leave out."""
        if isinstance(arguments, dict):
            arguments = {name: value for name, value in arguments.items() if value is not None}
            arguments |= {"pages": str(pages)} if isinstance(pages := arguments.get("pages"), int) else {}
        return super().validate(arguments)

    async def run(self, arguments: Json, run: ToolInvocation) -> ToolOutput:
        assert run.recorded
        recorded, asked = run.recorded, _Asked(**arguments)
        task, name = recorded.task, asked.name if asked.name in recorded.task.files else asked.name.strip()
        source = task.files.get(name) or await _cut_result(recorded, name)
        try:
            if isinstance(source, str):
                opened = await screened(recorded, self._guards, name, FileContent("text", "text/plain", source))
            else:
                opened = await self._library.open(recorded, self._guards, source, is_text=name not in task.files)
            output = await self._read(recorded, replace(asked, name=name), source, opened)
        except RemitError as error:
            output = _unreadable(name, error.message)
        # Nothing records which result or artifact an outsider wrote, so after untrusted content any may be.
        return replace(output, untrusted=task.untrusted and source not in task.start.content.files)

    async def showing(self, recorded: Recorded, file: FileRef, sharing: int) -> Showing:
        """Return the attachment for one of `sharing` images and PDFs that a tool made."""
        try:
            opened = await self._library.open(recorded, self._guards, file, is_text=False)
            if opened.document.kind not in ("image", "pdf"):
                return Showing()
            room = self._room(recorded, sharing)
            return await show(self._library, recorded, self._accepted, file, opened, room)
        except RemitError as error:
            return Showing(obstacle=error.message)

    async def _read(self, recorded: Recorded, asked: _Asked, source: FileRef | str, opened: OpenedFile) -> ReadOutput:
        document, room = opened.document, self._room(recorded, 1)
        most = self._definition.result_chars
        chars = max(min(most - min(_NOTES_CHARS, most // 2), room.tokens * 3 // 2), min(_LEAST_CHARS, most // 2))
        pages = page_range(asked.pages, document.pages) if asked.pages.strip() else None
        words = asked.search.strip()
        # A text that is given whole meets the guardrails as any result does.
        if len(document.text) <= chars and not (asked.start or words or pages):
            opened = replace(opened, screened=document.text, verdicts=())
        if blocked := Screening("", opened.verdicts).blocked:
            return replace(_unreadable(asked.name, blocked), verdicts=opened.verdicts)
        text = opened.screened
        start, end = span_of_pages(text, *pages) if pages else (0, len(text))
        # Else the start of a long first sheet would pass for the whole workbook.
        is_first_part = document.kind == "workbook" and len(text) > chars and not (words or asked.start)
        sheets = sheets_of(text, chars // 4) if is_first_part else ""
        if words:
            part = await asyncio.to_thread(lines_with, text, words, max(start, asked.start), end, chars)
        else:
            start = max(start, asked.start)
            part = (
                part_of(text, start, end if end > start else len(text), chars - len(sheets), self.name, asked.name)
                + sheets
            )
        if isinstance(source, str) or document.kind not in ("image", "pdf"):
            return ReadOutput(part or "[It holds no text.]", verdicts=opened.verdicts)
        if document.kind == "pdf" and (words or asked.start):
            unseen = "\n[Scanned pages have no text, and can only be seen with 'pages'.]" * bool(document.scanned_pages)
            return ReadOutput(part + unseen, verdicts=opened.verdicts)
        room = replace(room, tokens=room.tokens - len(part) // 3)
        showing = await show(self._library, recorded, self._accepted, source, opened, room, pages)
        return replace(_with_showing(asked.name, document, part, showing), verdicts=opened.verdicts)

    def _room(self, recorded: Recorded, sharing: int) -> Room:
        """Every later model call pays for it again, so a step's files take at most a quarter of the budget left."""
        task, window = recorded.task, recorded.task.window or self._definition.prompt_room
        tokens = min(max(task.limits.tokens - task.tokens_used, 0) // 4, window // 2 if window else 100_000)
        sharing *= max(sum(call.tool == recorded.call.tool for call in task.calls), 1)
        return Room(tokens // sharing, sharing > 1)


def _with_showing(name: str, document: FileContent, part: str, showing: Showing) -> ReadOutput:
    if not showing.obstacle:
        return ReadOutput(f"{part}\n{showing.note}".lstrip("\n"), shown=showing.shown)
    if document.kind == "image":
        return _unreadable(name, f"it is an image, and {showing.obstacle}")
    if not (scanned := document.scanned_pages):
        return ReadOutput(part)
    if len(scanned) == document.pages:
        return _unreadable(name, f"it is a scan, and {showing.obstacle}")
    pages = ", ".join(map(str, scanned[:20])) + f" and {len(scanned) - 20} more" * (len(scanned) > 20)
    cause = f"the scanned pages ({pages}) of {quoted(name)}: {showing.obstacle}"
    return ReadOutput(f"{part}\n[You cannot read {cause}. Do not guess what they hold.]", unread=cause)


def _unreadable(name: str, cause: str) -> ReadOutput:
    text = f"The file {quoted(name)} cannot be read: {cause}. Do not guess what it holds."
    return ReadOutput(text, unread=f"{quoted(name)}: {cause}", failed=True)


async def _cut_result(recorded: Recorded, name: str) -> FileRef | str:
    """Find the whole of a cut result: the task's own, or one of an earlier task that its prompts retell."""
    task, (mission, _, own_name) = recorded.task, name.rpartition("/")
    place = (mission, task_of(own_name))
    if task.recalled and any((each.mission, each.task) == place for each in task.recalled.tasks):
        earlier = await TurnReader(recorded.deployment).task(TaskId(task.id.user, *place))
        found = earlier.cut.get(own_name) if earlier else None
        if isinstance(found, FileRef) and mission != task.id.mission:
            found = replace(found, from_mission=mission)
    else:
        # A fork's copied steps name its origin.
        found = task.cut.get(own_name) if mission == task.id.mission or task.start.content.fork else None
    if found is None:
        raise ToolFailedError(f"you have no file {quoted(name)}; {suggestion(name, task.files)}")
    return found
