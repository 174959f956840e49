"""Loads an agent's code, and refuses by name what can be known to escape Remit or to be a mistake."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager

from ...base.errors import RemitError, suggestion
from ...base.text import quoted
from ...base.validation import MismatchError
from ...config.agents import AgentSettings
from ...config.rules import check_arguments_named, rule_of
from ...config.settings import Settings
from ...config.users import cleaned
from ...tools.base import RESERVED_NAMES, Tool, is_tool_name
from ...tools.code.adapters import AgentDescription, framework_of
from ...tools.code.deps import takes_context
from ...tools.code.loading import describe_code, load_object, prepare_frameworks, source_of
from ...tools.processes.stand_ins import Isolation
from .live_run import AgentCode
from .own_tool import OwnTool
from .planner import CodePlanner


def load_code(name: str, settings: Settings, isolation: Isolation | None = None) -> CodePlanner:
    """Load an agent's code. Without `isolation`, it runs in this process. Raises RemitError."""
    table, isolation, deps = settings.agents[name], isolation or Isolation(0, None), None
    with _blaming(settings, name, "code"):
        source = source_of(table.code or "")
        frameworks = prepare_frameworks(source, settings.folder.resolve())
        address, code = load_object(table.code or "", settings.folder)
        description = describe_code(code)
        _check_description(description, table)
        isolation.include([source], settings.folder, frameworks=[*frameworks, *filter(None, [framework_of(code)])])
    if table.deps.strip():
        with _blaming(settings, name, "deps"):
            deps, maker = load_object(table.deps, settings.folder)
            if not callable(maker):
                raise ValueError("expected a function or a class, since each run needs an object of its own")
            takes_context(maker)
            isolation.include([source_of(table.deps)], settings.folder)
    found = AgentCode(isolation, address, deps, cleaned(table.subagents), lambda tool: isinstance(tool, OwnTool))
    return _CheckedPlanner(found, settings, name, description)


class _CheckedPlanner(CodePlanner):
    def __init__(self, code: AgentCode, settings: Settings, name: str, description: AgentDescription) -> None:
        super().__init__(code, settings.agents[name], description)
        self._settings, self._name = settings, name

    def check_table(self, known: Mapping[str, Tool]) -> None:
        table, own = self._table, {tool.name: tool for tool in self.tools}
        for key, names in (("tools", table.tools), ("effects", table.effects), ("subagents", self._code.subagents)):
            possible = {*own, *(known if key == "tools" else ())}
            with _blaming(self._settings, self._name, key):
                for name in (name for name in names if name not in possible):
                    if name in known:
                        raise ValueError(f"{name} is one of Remit's tools, and this key is for the code's own")
                    if not (self.description.has_more_tools or (table.subagents and key != "subagents")):
                        raise ValueError(f"the agent has no tool {quoted(name)}; {suggestion(name, possible)}")
        for name, given in table.tools.items():
            if name in own and not table.subagents:
                with _blaming(self._settings, self._name, f"tools.{name}"):
                    check_arguments_named(rule_of(table, given), {*own[name].spec.parameters.get("properties", ())}, ())


def _check_description(description: AgentDescription, table: AgentSettings) -> None:
    if description.escapes:
        raise ValueError(f"Remit cannot govern {'; nor '.join(description.escapes)}")
    if description.needs_deps and not table.deps.strip():
        way = 'name a function that makes one, as in deps = "support.py:make_deps"'
        raise ValueError(f"the agent needs a {description.needs_deps}; {way}")
    for spec in description.tools:
        if spec.name in RESERVED_NAMES or not is_tool_name(spec.name):
            raise ValueError(f"its tool {quoted(spec.name)} has a name that is Remit's own, or not allowed; rename it")


@contextmanager
def _blaming(settings: Settings, agent: str, key: str) -> Generator[None]:
    try:
        yield
    except (ValueError, RemitError, MismatchError) as error:
        problem = error.message if isinstance(error, RemitError) else str(error)
        raise RemitError("config", f"{settings.path}: agents.{agent}.{key}: {problem}") from None
