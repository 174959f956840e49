"""Which of an agent's tools a prompt holds: those the task has a right to and, of very many, those it has found.

It follows from events and the definition alone. `show --step` rebuilds past prompts with this code, so its
choices and wording are as fixed as a stored format.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from cachetools import LRUCache, cached
from msgspec import json
from msgspec.structs import replace

from ...events.definition import Definition, OfferedTool, ToolSearch
from ...events.policy.rights import Rights, Scope
from ...events.task import Task
from ...events.values import ToolSpec
from .builtin_tools import FIND_TOOLS
from .tool_index import ToolIndex

_MOST_TOOLS = 122
"""With Remit's own six, the 128 that providers take."""
_MOST_TOKENS = 20_000
_FEW = 10
"""So few tools are offered whatever their size: one search would find most of them."""
_MOST_GROUPS = 30
_HAS_CUT_RESULTS = "cut:"
"""Stands among the tools that an earlier turn found. No tool can have this name."""


def search_for(tools: Sequence[OfferedTool], named: Iterable[str], room: int | None) -> ToolSearch | None:
    """Return how an agent finds its tools, or None if all fit a prompt, which has `room` tokens in all.

    Its own tools and those `named` in its table are always offered, as far as they fit half of the limits.
    """
    search = ToolSearch(FIND_TOOLS, _MOST_TOOLS, min(_MOST_TOKENS, room // 2) if room else _MOST_TOKENS)
    sizes = {tool.spec.name: _size(tool.spec) for tool in tools}
    if _all_fit(sizes, search):
        return None
    wanted = dict.fromkeys([*(tool.spec.name for tool in tools if tool.is_part_of_agent), *named])
    always = _fitting((name for name in wanted if name in sizes), sizes, search.tools // 2, search.tokens // 2)
    return replace(search, always=tuple(always))


def rights_to_tools(definition: Definition, rights: Rights) -> tuple[Scope, ...]:
    """Return what a task records of its rights, so that its prompts can be rebuilt after they have changed."""
    if not (definition.models and definition.tools):
        return ()
    scopes = (*rights.scopes, Scope(scopes=definition.scopes))
    return tuple(dict.fromkeys(own for scope in scopes if (own := replace(scope, agents=None)) != Scope()))


class Toolbox:
    """The tools of one definition that some rights allow."""

    def __init__(self, definition: Definition, rights: tuple[Scope, ...]) -> None:
        self._definition = definition  # Also keeps its id, by which this is cached, from being used again.
        self.tools = {tool.spec.name: tool for tool in definition.tools if all(_allows(s, tool) for s in rights)}
        self._sizes = {name: _size(tool.spec) for name, tool in self.tools.items()}
        search = definition.tool_search
        self._search = search if search and not _all_fit(self._sizes, search) else None
        self.always = [name for name in self._search.always if name in self.tools] if self._search else [*self.tools]
        self.find_tools = [_described(self._search.spec, self.tools.values())] if self._search else []
        self._fixed_size = sum(self._sizes[name] for name in self.always) + sum(map(_size, self.find_tools))

    @cached_property
    def index(self) -> ToolIndex:
        return ToolIndex(self.tools.values())

    def fitting(self, names: Iterable[str]) -> list[str]:
        """Return those of these tools that a prompt has room for, preferring the first. One always fits."""
        if self._search is None:
            return []
        names = [name for name in dict.fromkeys(names) if name in self.tools and name not in self.always]
        tokens = self._search.tokens - self._fixed_size // 3
        more = _fitting(names, self._sizes, self._search.tools - len(self.always), tokens)
        return more if more[:1] == names[:1] else names[:1]

    def found_by(self, task: Task) -> list[str]:
        """Return the tools that the task has found or called, in that order, so that prompts begin the same.

        Where there are too many, those that it needed longest ago give way.
        """
        if self._search is None:
            return []
        needed = list(_needed(task))
        kept = set(self.fitting(name for names in reversed(needed) for name in names))
        return [name for name in dict.fromkeys(name for names in needed for name in names) if name in kept]

    def specs(self, names: Iterable[str]) -> list[ToolSpec]:
        return [self.tools[name].spec for name in names]

    def tokens(self, task: Task) -> int:
        """An estimate of these tools' share of the task's next prompt."""
        return (self._fixed_size + sum(self._sizes[name] for name in self.found_by(task))) // 3


@cached(LRUCache[object, Toolbox](128), key=lambda definition, rights: (id(definition), rights))
def _toolbox(definition: Definition, rights: tuple[Scope, ...]) -> Toolbox:
    return Toolbox(definition, rights)


def toolbox_of(task: Task, definition: Definition) -> Toolbox:
    return _toolbox(definition, task.rights)


def tools_found(task: Task) -> tuple[str, ...]:
    """Return what the task's searches found, for the later turns of its conversation."""
    steps = (step for step in (*task.history, task.current_step) if step)
    found = dict.fromkeys(name for step in steps for call in step.calls for name in call.result.tools)
    return tuple(found)[-_MOST_TOOLS:] + ((_HAS_CUT_RESULTS,) if task.cut else ())


def reader_for(task: Task, definition: Definition) -> list[ToolSpec]:
    """Return the tool that reads files and cut results, if there are any. Once it is offered, it stays."""
    earlier = task.recalled.tasks if task.recalled else ()
    if definition.reading and (task.files or task.cut or any(_HAS_CUT_RESULTS in each.tools for each in earlier)):
        return [definition.reading.spec]
    return []


def _needed(task: Task) -> Iterator[Sequence[str]]:
    """Oldest first, the tools of each earlier turn, search and call that the task's prompt still shows."""
    for earlier in task.recalled.tasks if task.recalled else ():
        yield earlier.tools
    for step in (*task.history, task.current_step):
        if step and step.number:
            yield [name for call in step.calls for name in call.result.tools or (call.tool,)]


def _allows(scope: Scope, tool: OfferedTool) -> bool:
    is_listed = scope.tools is None or tool.spec.name in scope.tools or f"group:{tool.group}" in scope.tools
    has_data = scope.scopes is None or set(tool.scopes) <= set(scope.scopes)
    return (is_listed or tool.is_part_of_agent) and has_data and (tool.effect == "read" or not scope.read_only)


def _size(spec: ToolSpec) -> int:
    """In bytes, of which three count as a token."""
    return len(json.encode(spec)) + 1


def _all_fit(sizes: dict[str, int], search: ToolSearch) -> bool:
    return len(sizes) <= _FEW or (len(sizes) <= search.tools and sum(sizes.values()) // 3 <= search.tokens)


def _fitting(names: Iterable[str], sizes: dict[str, int], most: int, tokens: int) -> list[str]:
    kept, left = list[str](), tokens * 3
    for name in names:
        if len(kept) < most and sizes[name] <= left:
            kept.append(name)
            left -= sizes[name]
    return kept


def _described(spec: ToolSpec, tools: Iterable[OfferedTool]) -> ToolSpec:
    groups = Counter(tool.group or "other" for tool in tools).most_common(_MOST_GROUPS)
    listed = ", ".join(f"{group} ({count})" for group, count in groups)
    return replace(spec, description=f"{spec.description} The groups of tools: {listed}.")
