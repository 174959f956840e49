"""Refusing a nats-server that could lose what Remit has accepted, or let one user write to another's streams."""

import asyncio
import os
import re

from ...base.errors import RemitError
from .. import embedded_files
from .client_patches import Connection
from .server_config import ServerConfig, read_config

OLDEST = (2, 10)
"""The first that can sync each write."""
RELEASES = "https://github.com/nats-io/nats-server/releases"
ALLOW_UNSYNCED = "REMIT_ALLOW_UNSYNCED"

ENCRYPTS_SINCE = (2, 11)
"""Before it, an encrypted stream can lose messages at a restart. The embedded broker guards against that."""

_REPLICATES_SAFELY = (2, 10, 27)
"""Before it, several writers can each win the same conditional append to a replicated stream."""
_BUFFERS_SINCE = (2, 11)
_BUFFERS = "`max_buffered_msgs: 2000000000` and `max_buffered_size: 1024GB`"
_LEAST_BUFFERS = {"max_buffered_msgs": 10**9, "max_buffered_size": 10**11}
_SYNC = "`sync_interval: always`"


def version_of(connection: Connection) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", str(connection.server_info.get("version", "")))[:3])


def too_old(what: str, version: tuple[int, ...]) -> str:
    return (
        f"{what} is nats-server {_dotted(version)}, which cannot sync each write to disk, "
        f"and Remit needs {_dotted(OLDEST)} or newer"
    )


def require_recent(connection: Connection) -> None:
    if (version := version_of(connection)) < OLDEST:
        raise RemitError(
            "broker",
            f"{too_old(f'NATS at {connection.address}', version)}: download the newest from {RELEASES}, "
            f"and start it on the same store, with {_SYNC} in its `jetstream` block",
        )


async def require_fit(connection: Connection, replicas: int) -> list[str]:
    """Raises if it is unsafe to store on this server. Otherwise returns what its operator should know."""
    version, info = version_of(connection), connection.server_info
    if replicas > 1 and version < _REPLICATES_SAFELY:
        raise RemitError(
            "broker",
            f"replicated streams need nats-server {_dotted(_REPLICATES_SAFELY)} or newer, "
            f"and this is {_dotted(version)}: download one from {RELEASES}",
        )
    may_be_unsynced = _allows_unsynced()
    has_buffers_and_logins = version >= _BUFFERS_SINCE and bool(info.get("auth_required"))
    config = None
    # A server without JetStream only passes requests on to the one that stores.
    if (has_buffers_and_logins or not may_be_unsynced) and info.get("jetstream") and (ends := connection.ends):
        config = await asyncio.to_thread(read_config, *ends)
    server = f"NATS at {connection.address}"
    if may_be_unsynced:
        notes = [f"{ALLOW_UNSYNCED} is set, so a power cut can lose accepted missions unless it has {_SYNC}"]
    else:
        notes = [_require_sync(server, config, replicas)]
    if version < ENCRYPTS_SINCE:
        notes += _require_unencrypted(server, config)
    return notes + (_require_buffers(server, config) if has_buffers_and_logins else [])


def syncs(config: ServerConfig | None) -> bool | None:
    """Whether the server syncs each write to disk. None if there is no telling."""
    if config is None or config.value("jetstream", r"\$.+"):
        return None
    setting = config.value("sync|sync_interval", r"always|\d.*")
    if setting is None or setting.text[0].isdigit():
        return False
    return None if setting.is_newer or setting.text.startswith("$") else True


def _require_sync(server: str, config: ServerConfig | None, replicas: int) -> str:
    if (is_synced := syncs(config)) is None or config is None:
        return (
            f"Remit cannot tell whether it syncs each write: without {_SYNC} in its `jetstream` block, "
            "a power cut can lose accepted missions"
        )
    if is_synced:
        return "it syncs each write"
    if replicas > 1:
        return f"it lacks {_SYNC}, so a power cut that reaches several of its nodes can lose accepted missions"
    remedy = (
        f"put {_SYNC} in the `jetstream` block of {config.path}, and restart it"
        if config.path
        else "start it with `-c FILE` as well, where FILE holds `jetstream { sync_interval: always }`"
    )
    raise RemitError(
        "broker",
        f"{server} does not sync each write to disk, and holds the only copy, so a power cut would lose "
        f"accepted missions: {remedy}; or set {ALLOW_UNSYNCED}=1 to accept that",
    )


def _require_unencrypted(server: str, config: ServerConfig | None) -> list[str]:
    danger = "2.10 can lose missions from an encrypted store at a restart"
    if config is None:
        return [f"Remit cannot tell whether its store is encrypted: {danger}"]
    if config.value("key|ek|encryption_key") and not (config.path or "").endswith(embedded_files.CONFIG):
        raise RemitError(
            "broker",
            f"{server} encrypts its store, and nats-server {danger}: "
            f"download the newest from {RELEASES}, and start it on the same store",
        )
    return []


def _require_buffers(server: str, config: ServerConfig | None) -> list[str]:
    danger = "a burst from one user's login can write into any stream"
    doubt = [f"Remit cannot tell whether it has {_BUFFERS}, without which {danger}"]
    if config is None:
        return doubt
    limits = [(config.value(key, r"\d.*"), least) for key, least in _LEAST_BUFFERS.items()]
    if any(word is None or (word.text[0] != "$" and _amount(word.text) < least) for word, least in limits):
        if any(word.text.startswith("remit.agent.") for word in config.words):
            raise RemitError(
                "broker",
                f"{server} has logins for Remit's users and a small intake buffer, so {danger}: "
                f"put {_BUFFERS} in the `jetstream` block of {config.path}, and restart it",
            )
        # An operator's logins are not in the file.
        return [f"it lacks {_BUFFERS}, without which {danger}"] if config.value("operator") else []
    return doubt if any(word and (word.is_newer or word.text[0] == "$") for word, _ in limits) else []


def _amount(text: str) -> int:
    """Parses a size roughly: a k counts as a thousand."""
    found = re.match(r"(\d+)([kmgtpe]?)", text.lower())
    return int(found[1]) * 1000 ** " kmgtpe".index(found[2] or " ") if found else 0


def _allows_unsynced() -> bool:
    value = os.environ.get(ALLOW_UNSYNCED, "").strip()
    if value.lower() not in ("1", "true", "yes", "on", "", "0", "false", "no", "off"):
        raise RemitError("bad_config", f"{ALLOW_UNSYNCED} is {value!r}; it must be 1 or 0")
    return value.lower() in ("1", "true", "yes", "on")


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
