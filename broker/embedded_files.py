"""What the embedded broker keeps in a home, and the locks that tell other processes about it."""

import fcntl
from typing import IO

from .home import Home

FOLDER = "broker"
CONFIG = "broker/nats-server.conf"
LOG = "broker/nats-server.log"
EARLIER_LOG = "broker/nats-server.log.1"
STORE = "broker/store"
PASSWORD = "broker/password"  # noqa: S105
STORE_KEY = "broker/store.key"
STORE_KEY_HASH = "broker/store/key.sha256"
STREAM_KEYS = "broker/store/stream-keys.json"
"""Copies of the streams' keys, encrypted as the server stores them."""
CONTEXT = "nats-context.json"

OWNER_LOCK = "broker/owner.lock"
"""Held by the one process that runs the broker, from before it starts until after it stops."""
READY_LOCK = "broker/ready.lock"
"""Held by the owner while the address in CONTEXT is good."""
SERVER_LOCK = "broker/server.lock"
"""Held by nats-server itself, whose process id it holds."""


def try_lock(file: IO[str], mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_running(home: Home) -> bool:
    try:
        with (home.path / READY_LOCK).open() as file:
            return not try_lock(file, fcntl.LOCK_SH)
    except OSError:
        return False


def has_ever_run(home: Home) -> bool:
    return (home.path / CONTEXT).exists()
