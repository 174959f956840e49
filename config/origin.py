"""Which configuration file a worker runs, and in which version, so that a command can compare its own."""

import hashlib
import json
import socket
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..base.files import read_text

_NOT_THE_WORKERS = ("users", "roles")
_SCHEMAS = ("input_schema", "output_schema")
_CODE = ("workflow", "code", "deps")


@dataclass(frozen=True)
class ConfigOrigin:
    """Identifies a configuration file and its version.

    Both digests are shown to users, so neither gives away a path or a setting.
    """

    file: str
    """A digest of the machine's name and the path."""
    version: str
    """A digest of the settings, less comments, layout and users, and of the Python and schema files they name."""
    agents: tuple[str, ...]


def origin_of(path: Path) -> ConfigOrigin:
    """Identify a file without running or checking it. One that cannot be read has a version that no worker runs."""
    file, version = _digest(f"{socket.gethostname()} {path.resolve()}"), ""
    agents: dict[str, Any] = {}
    with suppress(OSError, ValueError, TypeError, AttributeError, RecursionError):
        data = tomllib.loads(read_text(path))
        agents = dict(data.get("agents", {}))
        flows = (agent.get(key, "").rpartition(":")[0] for agent in agents.values() for key in _CODE)
        code = [name for name in (*data.get("tools", ()), *flows) if name.strip().lower().endswith(".py")]
        tables = [table for agent in agents.values() for table in (agent, *agent.get("skills", {}).values())]
        schemas = [name for table in tables for key in _SCHEMAS if isinstance(name := table.get(key), str)]
        schemas = [name.rpartition(":")[0] or name for name in schemas if ".py:" in name or ":" not in name]
        named = {name: _text(path.parent, name) for name in (*code, *schemas)}
        settings = {key: value for key, value in data.items() if key not in _NOT_THE_WORKERS}
        version = _digest(json.dumps([settings, named], sort_keys=True, default=str))
    return ConfigOrigin(file, version, tuple(agents))


def _text(folder: Path, name: str) -> str:
    return read_text(folder / Path(name.strip()).expanduser(), "latin-1")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]
