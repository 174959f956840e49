"""Gives an agent the schemas and the validators of the classes that its table names."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from ...config.agents import AgentSettings, SkillSettings
from ...config.checks import SCHEMA_KEYS
from ...config.loading import load_classes
from ...config.settings import Settings
from ...tools.processes.stand_ins import Isolation
from ...tools.shapes.classes import class_named

T = TypeVar("T", AgentSettings, SkillSettings)


class SchemaClasses:
    """The classes of one agent. Tool processes import their files, and run their validators."""

    def __init__(self, settings: Settings, agent: str, isolation: Isolation) -> None:
        self._shapes, self._isolation = load_classes(settings, agent), isolation
        isolation.include([named[0] for named in map(class_named, self._shapes) if named], settings.folder)

    def with_schemas(self, table: AgentSettings) -> AgentSettings:
        """The table with each class's JSON Schema in place of its name."""
        return replace(self._filled(table), skills={name: self._filled(each) for name, each in table.skills.items()})

    def validators(self, table: AgentSettings) -> dict[tuple[str, str], Callable[[str, bytes], Awaitable[str]]]:
        """What `Agent.classes` holds. A skill without a schema of its own has the agent's."""
        named = {
            (key, skill): getattr(table if getattr(each, key) is None else each, key)
            for skill, each in [("", table), *table.skills.items()]
            for key in SCHEMA_KEYS
        }
        validate = self._isolation.validate
        return {place: partial(validate, self._shapes[name]) for place, name in named.items() if isinstance(name, str)}

    def _filled(self, table: T) -> T:
        named = {key: name for key in SCHEMA_KEYS if isinstance(name := getattr(table, key), str)}
        return replace(table, **{key: self._shapes[name].schema for key, name in named.items()})
