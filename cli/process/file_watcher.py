"""Watching the files that a configuration is made of, and importing the user's modules anew."""

import os
import sys
from collections.abc import Iterator
from contextlib import aclosing, contextmanager, suppress
from importlib.util import cache_from_source
from pathlib import Path

from watchfiles import awatch

from ...config.loading import schema_files
from ...config.settings import Settings
from ...tools.openapi.settings import is_url

_OWN_PACKAGE = __name__.partition(".")[0]
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


class FileWatcher:
    """Notices edits to the configuration and to the files that it names, for `remit up --reload`."""

    def __init__(self, settings: Settings) -> None:
        self._named: set[Path] = set()
        self._homes: set[Path] = set()
        self._code_folders: set[Path] = set()
        self._seen: dict[Path, object] = {}
        self._path = settings.path
        self.include(settings)
        self._include_schemas()

    def include(self, settings: Settings) -> None:
        """Watch the files that these settings name.

        Call it also for settings that then fail, since the repair may be in a file that only they name.
        """
        known = self._state()
        objects = (each for agent in settings.agents.values() for each in (agent.workflow, agent.code, agent.deps))
        flows = (each.rpartition(":")[0] for each in objects if each)
        told = (agent.instructions_from.rpartition(":")[0] for agent in settings.agents.values())
        sources = (*settings.tools, *filter(None, told), *flows)
        code = [each for each in sources if each.strip().lower().endswith(".py")]
        descriptions = [api.openapi for api in settings.apis.values() if not is_url(api.openapi)]
        named = [settings.folder / Path(each.strip()).expanduser() for each in (*descriptions, *settings.mcp_files)]
        self._named |= {path.resolve() for path in (*named, settings.path) if path}
        self._homes |= {(settings.folder / Path(each.strip()).expanduser()).resolve().parent for each in code}
        self._homes.add(settings.folder.resolve())
        packages = (sys.modules.get(each.strip().partition(".")[0]) for each in sources if each not in code)
        self._homes |= {Path(each).resolve() for package in packages for each in getattr(package, "__path__", ())}
        self._code_folders |= {*self._homes, *(path.parent for path in self._modules().values())}
        self._seen |= {path: state for path, state in self._state().items() if path not in known}

    def _include_schemas(self) -> None:
        """Watch the schema files.

        Their names come from the file, since a missing or broken schema leaves no settings.
        """
        new = set(schema_files(self._path) if self._path else ()) - self._named
        self._named |= new
        self._seen |= {path: state for path, state in self._state().items() if path in new}

    async def next(self) -> None:
        """Wait until a watched file differs from what it was at the last return."""
        folders = [each for each in {*self._code_folders, *(path.parent for path in self._named)} if each.is_dir()]
        # Events only say when to look. So an edit made during a reload counts, and a tool's own output does not.
        events = awatch(*folders, watch_filter=None, recursive=False, rust_timeout=1000, yield_on_timeout=True)
        async with aclosing(events):
            await anext(events)
            while (state := self._state()) == self._seen:
                await anext(events)
        for path in (path for path, now in state.items() if path.suffix == ".py" and now != self._seen.get(path)):
            with suppress(OSError):  # Python would miss an edit that keeps the size, within one second.
                os.unlink(cache_from_source(str(path)))
        self._seen = state
        self._include_schemas()

    @contextmanager
    def fresh_imports(self) -> Iterator[None]:
        """Forget the user's modules, so that the block imports them anew. If it fails, the old ones come back."""
        before = {name: sys.modules.pop(name) for name in self._modules()}
        try:
            yield
        except BaseException:
            self._code_folders |= {path.parent for path in self._modules().values()}
            for name in self._modules():
                del sys.modules[name]
            sys.modules.update(before)
            raise

    def _modules(self) -> dict[str, Path]:
        """Find the user's own modules: those near the tool files that are neither Remit's nor installed."""
        found: dict[str, Path] = {}
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if name.partition(".")[0] in (_OWN_PACKAGE, "__main__") or not isinstance(file, str):
                continue
            if file.endswith(".py") and "-packages/" not in file and not file.startswith(_STANDARD_LIBRARY):
                path = Path(file).resolve()
                if not self._homes.isdisjoint(path.parents):
                    found[name] = path
        return found

    def _state(self) -> dict[Path, object]:
        state: dict[Path, object] = {}
        for path in (*self._named, *(file for folder in self._code_folders for file in folder.glob("[!.]*.py"))):
            with suppress(OSError):
                found = path.stat()
                state[path] = (found.st_mtime_ns, found.st_size)
        return state
