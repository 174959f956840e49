"""Turns a task's files into text that its agent's guardrails have seen, and keeps that for the next call."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager, closing
from functools import partial
from weakref import WeakValueDictionary

from cachetools import TTLCache
from msgspec import Struct
from msgspec.structs import replace

from ....base.errors import RemitError
from ....events.crypto.sealing import Key
from ....events.values import FileRef
from ....tools.base import CrashedError, Recorded
from ....tools.documents.document import FileContent, Media
from ....tools.documents.reader import DocumentReader
from ....tools.file import File, file_with
from ....tools.guardrail import Guard, Verdict, screen
from ....tools.guards.limits import input_size
from ....tools.stored_file import StoredBody
from ...decisions.guardrails import check_of

_KEPT_CHARS = 32 << 20
_KEPT_SECONDS = 300


class OpenedFile(Struct, frozen=True):
    """What a file holds, and what guardrails made of its whole text."""

    document: FileContent
    screened: str
    verdicts: tuple[tuple[str, Verdict], ...] = ()
    """Their redactions, and a block."""
    passes: bool = True
    """None of them objects, so the model may get the file itself."""


class Library:
    """Opens files for one worker. A text stays in its memory for five minutes after its last use."""

    def __init__(self) -> None:
        self._reader = DocumentReader()
        self._kept: TTLCache[Hashable, OpenedFile] = TTLCache(_KEPT_CHARS, _KEPT_SECONDS, getsizeof=_size)
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
        self._fetches = asyncio.Semaphore(4)

    async def open(self, recorded: Recorded, guards: tuple[Guard, ...], file: FileRef, *, is_text: bool) -> OpenedFile:
        """Raises RemitError with the cause. With `is_text` it is a tool's result, whose positions must stay."""
        task = recorded.task
        await key_for(recorded, file.from_mission)  # What is kept may have been erased since.
        name = (task.id, file.blob, guards)
        async with self._locks.setdefault(name, asyncio.Lock()):
            if (opened := self._kept.get(name)) is None:
                async with self._fetched(recorded, file) as fetched:
                    document = (
                        FileContent("text", "text/plain", fetched.text) if is_text else await self._reader.read(fetched)
                    )
                opened = await screened(recorded, guards, file.name, document)
            if _size(opened) <= _KEPT_CHARS:
                self._kept[name] = opened
                asyncio.get_running_loop().call_later(_KEPT_SECONDS + 1, self._kept.expire)
        return opened

    async def media(self, recorded: Recorded, file: FileRef, document: FileContent, first: int, last: int) -> Media:
        """An image, or some pages of a PDF, in a form that providers take."""
        async with self._fetched(recorded, file) as fetched:
            if document.kind == "image":
                return await self._reader.image(fetched, first)
            return await self._reader.pdf_pages(fetched, first, last)

    async def close(self) -> None:
        self._kept.clear()
        await self._reader.close()

    @asynccontextmanager
    async def _fetched(self, recorded: Recorded, file: FileRef) -> AsyncIterator[File]:
        read = partial(recorded.deployment.blobs.read_file, recorded.task.id, await key_for(recorded), file)
        async with self._fetches:
            with closing(StoredBody(file.size, read)) as body:
                await body.fetch()
                yield file_with(body, file.name, file.media_type)


async def key_for(recorded: Recorded, mission: str = "") -> Key:
    id = recorded.task.id
    if (key := await recorded.deployment.keys.for_mission(id.user, mission or id.mission)) is None:
        raise RemitError("not_found", f"it was removed with mission {mission or id.mission}")
    return key


async def screened(recorded: Recorded, guards: tuple[Guard, ...], name: str, document: FileContent) -> OpenedFile:
    """Show guardrails the whole text, since a cut could hide what they look for. They see each part again."""
    task, opened = recorded.task, OpenedFile(document, document.text)
    for phase in ("after_tool", "before_model") if document.text else ():
        step = task.steps + (phase == "before_model")
        for guard in guards:
            arguments = {"name": name} if phase == "after_tool" else None
            check = check_of(task, phase, step, opened.screened, recorded.call, file=name, arguments=arguments)
            found = await screen([guard], check)
            if found.crashed:
                raise CrashedError(f"the guardrail {found.crashed}")
            if found.blocked or found.asked or found.text != opened.screened:
                opened = replace(opened, passes=False)
            # The limit of `input_size` is for what enters a prompt, which is a part.
            if found.text != opened.screened or (found.blocked and guard.name != input_size.__name__):
                opened = replace(opened, screened=found.text, verdicts=opened.verdicts + found.verdicts)
                if found.blocked:
                    return opened
    return opened


def _size(opened: OpenedFile) -> int:
    return 1000 + len(opened.document.text) + (len(opened.screened) if opened.verdicts else 0)
