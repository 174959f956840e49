"""The verbs by which people see and erase the entities that research has kept for them."""

from typing import Literal, TypedDict

from .common import Name, PageRequest, Request
from .verb import Verb, VerbGroup

EntityKind = Literal["person", "organisation", "place"]


class EntityListRequest(PageRequest, frozen=True, kw_only=True):
    """With `query`, only the entities that have a name whose words begin so."""

    query: Name = ""


class EntityRequest(PageRequest, frozen=True, kw_only=True):
    """An entity by any of its spellings. The page is one of its passages."""

    name: Name


class EntityForgetRequest(Request, frozen=True, kw_only=True):
    """The address of the page whose passages are to be erased."""

    url: str


class EntitySummary(TypedDict):
    """A person, organisation or place, and the number of passages that name it."""

    name: str
    kind: EntityKind
    passages: int


class ListedEntity(EntitySummary):
    """An entity in a list."""

    spellings: list[str]
    cursor: str


class EntityPage(TypedDict):
    """Entities, the most often named first."""

    entities: list[ListedEntity]
    next: str | None


class EntityPassage(TypedDict):
    """A passage, its page, and who read it when."""

    text: str
    url: str
    title: str
    agent: str
    mission: str
    created: str
    cursor: str


class EntityReply(TypedDict):
    """An entity, those that share most passages with it, and its passages, the latest first."""

    name: str
    kind: EntityKind
    spellings: list[str]
    related: list[EntitySummary]
    passages: list[EntityPassage]
    next: str | None


class ErasedReadingsReply(TypedDict):
    """How many readings of the page were erased."""

    forgotten: int


class EntityVerbs(VerbGroup):
    """The people, organisations and places in what the caller's missions have read."""

    entity_list = Verb(EntityListRequest, EntityPage, "List entities.", paged="entities")
    entity_get = Verb(
        EntityRequest, EntityReply, "Show an entity with its passages.", errors=("not_found",), paged="passages"
    )
    entity_forget = Verb(EntityForgetRequest, ErasedReadingsReply, "Erase what was kept of a page.")
