"""Adapters, each of which runs one framework's agents on a `Run`.

An adapter is a module or package here that fits `Adapter`, with the name of its framework's top-level package. It is
imported only for an object that has a class of that package, or for a file that imports that package.
"""

import importlib.util
import pkgutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

from ....base.json import Json
from ....events.values import ToolSpec

if TYPE_CHECKING:
    from ..run import Run

_MARKS = {"agents": "run_context.py"}
"""For a framework whose name is common, a file that tells it from others."""


@dataclass(frozen=True)
class AgentDescription:
    """What can be known of an agent without running it."""

    tools: tuple[ToolSpec, ...] = ()
    """Its own. They take the place of Remit's tools of the same names."""
    has_more_tools: bool = True
    """Whether a run may show others. If not, a rule for any other name is a mistake."""
    output_schema: Json | None = None
    """For its card."""
    needs_deps: str = ""
    """The class of its typed context, if it cannot run without one."""
    escapes: tuple[str, ...] = ()
    """What it has that Remit cannot govern, each by name. With any, it is not loaded."""


class Adapter(Protocol):
    """What Remit needs in order to run a framework's agents."""

    def prepare(self) -> None:
        """Set the framework up, once in a process, and before the user's file is imported if that names it.

        Whatever it changes must leave the framework as it was wherever `current_run()` is None.
        """

    def describe(self, agent: Any) -> AgentDescription:
        """Raises ValueError if the object is no agent that it can run."""
        ...

    async def run_agent(self, agent: Any, run: "Run") -> Any:
        """Run the agent to its answer: a string, or else what can be turned into JSON."""


@cache
def frameworks() -> frozenset[str]:
    return frozenset(module.name for module in pkgutil.iter_modules(__path__))


def is_framework(package: str) -> bool:
    """Whether a top-level package is a framework that is installed, and not one of the user's with the same name."""
    if package not in frameworks() or (found := importlib.util.find_spec(package)) is None:
        return False
    return any(Path(each, _MARKS.get(package, "")).exists() for each in found.submodule_search_locations or ())


@cache
def prepared(framework: str) -> Adapter:
    adapter = cast(Adapter, importlib.import_module(f".{framework}", __name__))
    adapter.prepare()
    return adapter


def framework_of(agent: object) -> str | None:
    packages = (kind.__module__.partition(".")[0] for kind in type(agent).__mro__)
    return next((package for package in packages if is_framework(package)), None)


def adapter_for(agent: object) -> Adapter | None:
    """Return the adapter of the agent's framework, or None for a plain function."""
    return prepared(framework) if (framework := framework_of(agent)) else None
