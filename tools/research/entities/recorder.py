"""Finds the names in the passages that a call has read, and stores both for its user."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from msgspec import to_builtins

from ....base.errors import RemitError
from ....broker.stores.records import Author
from ....events.edits import ENTITIES, id_from
from ....events.ids import RecordId
from ...base import Recorded, ToolInvocation
from ...context import valid_unicode
from ..local_models import client as local
from ..local_models.catalog import NAMES
from ..ranking.words import code_of, language_of
from ..results import Page
from ..settings import EntitySettings
from .spellings import full_names, key_of
from .store import KeptPassage, Mention, Reading

MOST_PASSAGES = 48
_MOST_NAMES, _NAME_CHARS = 40, 100
_SECONDS = 30


class EntityRecorder:
    """Keeps what the research tools have read, if entities are switched on."""

    def __init__(self, settings: EntitySettings | None, folder: Path) -> None:
        self._source = local.model_source(settings.model or NAMES, settings.folder, folder) if settings else ""
        self._languages = set(map(code_of, settings.languages if settings else ()))

    async def keep(self, run: ToolInvocation, passages: Sequence[tuple[Page, str]]) -> str:
        """Keep the first passages that are in a language of the model's. Returns why that failed, if it did."""
        if not (self._source and run.recorded and passages):
            return ""
        chosen = await asyncio.to_thread(self._covered, passages)
        try:
            async with asyncio.timeout(_SECONDS):
                texts = [valid_unicode(text) for _, text in chosen]
                found = (await local.ask(local.ModelRequest("names", self._source, texts))).names
            by_page: dict[Page, dict[str, list[local.FoundName]]] = {}
            for (page, _), text, names in zip(chosen, texts, found, strict=True):
                usable = (each for each in names if len(each.text) <= _NAME_CHARS and len(key_of(each.text)) > 1)
                by_page.setdefault(page, {})[text] = [*dict.fromkeys(usable)][:_MOST_NAMES]
            await asyncio.gather(*(_store(run.recorded, page, names) for page, names in by_page.items()))
        except (RemitError, TimeoutError) as error:
            cause = error.message if isinstance(error, RemitError) else f"their model took over {_SECONDS} seconds"
            return f"the entities in these pages were not kept: {cause}"
        return ""

    def _covered(self, passages: Sequence[tuple[Page, str]]) -> list[tuple[Page, str]]:
        pages = {page for page, _ in passages if not page.is_snippet}
        if "*" not in self._languages:
            pages = {page for page in pages if language_of(page.text, ()) in self._languages}
        return [each for each in passages if each[0] in pages][:MOST_PASSAGES]


async def _store(recorded: Recorded, page: Page, names: dict[str, list[local.FoundName]]) -> None:
    task, full = recorded.task, full_names(name for each in names.values() for name in each)
    passages = tuple(
        KeptPassage(text, tuple(Mention(name.text, full[name].text, full[name].kind) for name in found))
        for text, found in names.items()
        if found
    )
    if not passages:
        return
    title, day = valid_unicode(page.title[:300]), f"{page.published:%Y-%m-%d}" if page.published else ""
    values = to_builtins(Reading(1, page.url, title, task.agent, passages, page.seen_by, day))
    # As a memory's id does, it shows its mission. A call that runs again finds its record.
    name = id_from(task.id.mission) + id_from("\n".join([page.url, *sorted(names)]))
    id, author = (
        RecordId(task.id.user, ENTITIES, name),
        Author(task.actor, task.id.mission, task.id.task, recorded.call.id),
    )
    try:
        await recorded.deployment.records.write(id, "read", author, lambda record: {} if record.entries else values)
    except RemitError as error:
        if error.code != "conflict":  # The user has erased it.
            raise
