"""What is stored of a page that research has read: some passages, with the names in each."""

from msgspec import Struct

from ....api.entities import EntityKind


class Mention(Struct, frozen=True, gc=False):
    """A name in a passage."""

    spelling: str
    name: str
    """The full name that it stands for on that page."""
    kind: EntityKind


class KeptPassage(Struct, frozen=True):
    """Words of a page, as they stood there."""

    text: str
    mentions: tuple[Mention, ...]


class Reading(Struct, frozen=True, omit_defaults=True):
    """The values of one record. It is written once, and is gone only when it is erased."""

    v: int
    url: str
    title: str
    agent: str
    passages: tuple[KeptPassage, ...]
    seen_by: str = ""
    published: str = ""
    id: str = ""
    mission: str = ""
    clock: int = 0
    """These last three come from the record and its edit."""
