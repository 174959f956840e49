"""A private nats-server for one home, which lives exactly as long as the process that started it."""

import asyncio
import fcntl
import hashlib
import json
import os
import shlex
import signal
import subprocess
from collections.abc import Callable, Collection
from contextlib import AsyncExitStack, suppress
from typing import IO
from urllib.parse import urlsplit

import structlog

from ...base.errors import RemitError
from .. import embedded_files as files
from ..connection.address import ServerAddress, embedded_address
from ..home import MIN_KEY_LENGTH, Home, new_secret
from .binary import Binary, find_binary
from .embedded_store import (
    SOUND_SINCE,
    mend_stream_keys,
    require_readable,
    settle,
    unindex_empty_streams,
    without_index,
)
from .logins import SERVICE, Login, jetstream_setting, keep_users, users_in, users_setting

log = structlog.get_logger()

USUAL_PORT = 4222
_ANY_PORT = 0
_STOP_SECONDS = 10
_LONGEST_RESTART_WAIT_SECONDS = 10

# The guard leads the server's process group, which keeps both out of reach of the terminal's Ctrl-C. Its input
# closes when this process ends, however it ends, and it then stops that group.
_GUARD = ("/bin/sh", "-c", "read -r _; kill -s CONT 0; kill -s TERM 0")


class EmbeddedServer:
    """`async with EmbeddedServer(home) as address` runs the home's broker, and starts it again if it dies.

    Each of `users` gets a login that reaches only their own subjects, and a context for it in the home.
    Raises RemitError "already_up" if another process runs it or is starting it.
    """

    def __init__(self, home: Home, users: Collection[str] = ()) -> None:
        self._home, self._users = home, users
        self._folder = home.path / files.FOLDER

    def cli_hint(self) -> str:
        """The shell line that points the NATS CLI at this broker. It holds no secret."""
        return f"export NATS_CONTEXT={shlex.quote(str(self._home.path.absolute() / files.CONTEXT))}"

    async def __aenter__(self) -> ServerAddress:
        ports = self._ports_to_try()
        self._binary: Binary = await asyncio.to_thread(find_binary)
        require_readable(self._home, self._binary)
        async with AsyncExitStack() as stack:
            if not files.try_lock(stack.enter_context(self._open(files.OWNER_LOCK))):
                raise RemitError(
                    "already_up",
                    f"Remit is already up in {self._home.path}; use that one, stop it, or set another REMIT_HOME",
                )
            password, self._store_key = self._secrets()
            # The port is not known yet, and a context needs one.
            self._logins = [Login(SERVICE, password), *self._keep_users(ports[0] or USUAL_PORT)]
            self._running = await stack.enter_async_context(AsyncExitStack())
            port = await self._start_on_first_free(ports)
            self._keep_users(port)
            context = {"url": _url(port), "user": SERVICE, "password": password}
            self._home.write(files.CONTEXT, json.dumps(context, indent=2) + "\n")
            # Others hold this lock only for the instant in which they test it.
            fcntl.flock(stack.enter_context(self._open(files.READY_LOCK)), fcntl.LOCK_EX)
            stack.push_async_callback(_cancel, asyncio.create_task(self._keep_running(port)))
            address = embedded_address(self._home)
            self._stack = stack.pop_all()
        return address

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def set_users(self, users: Collection[str]) -> None:
        """Changes the logins while it runs, which disconnects whoever loses theirs. No users changes nothing."""
        if users and not set(users) == set(self._users) == set(users_in(self._home)):
            port = urlsplit(embedded_address(self._home).urls[0]).port or USUAL_PORT
            self._logins = [self._logins[0], *keep_users(self._home, users, _url(port))]
            self._home.write(files.CONFIG, self._configuration(port))
            self._users = users
            self._server.send_signal(signal.SIGHUP)

    def _keep_users(self, port: int) -> list[Login]:
        # A command that runs without the configuration must not cost the users their passwords.
        return keep_users(self._home, self._users, _url(port)) if self._users else []

    def _ports_to_try(self) -> list[int]:
        """Unless one port is asked for, the last one comes first: workers that outlived the broker look there."""
        asked = os.environ.get("REMIT_NATS_PORT", "").strip()
        if asked and not (asked.isdecimal() and len(asked) <= 5 and int(asked) <= 65535):
            raise RemitError("bad_config", f"REMIT_NATS_PORT is {asked!r}; it must be a port number, or 0 for any")
        if asked and int(asked) != _ANY_PORT:
            return [int(asked)]
        last = None
        with suppress(RemitError):
            last = urlsplit(embedded_address(self._home).urls[0]).port
        preferred = last or (None if asked else USUAL_PORT)
        return [preferred, _ANY_PORT] if preferred else [_ANY_PORT]

    def _secrets(self) -> tuple[str, str]:
        # Given another key, some servers start as if the store were empty, and then write over it.
        known, key = self._home.read(files.STORE_KEY_HASH), self._home.read(files.STORE_KEY)
        if known and known != _hash(key or ""):
            raise RemitError(
                "bad_home",
                f"{self._home.path / files.STORE_KEY} is missing or changed, and the broker's store cannot be read "
                "without it; put it back",
            )
        key = self._secret(files.STORE_KEY)
        self._home.keep(files.STORE_KEY_HASH, lambda: _hash(key))
        return self._secret(files.PASSWORD), key

    def _secret(self, name: str) -> str:
        secret = self._home.keep(name, new_secret)
        if len(secret) < MIN_KEY_LENGTH:
            raise RemitError("bad_home", f"{self._home.path / name} must hold {MIN_KEY_LENGTH} characters or more")
        return secret

    async def _start_on_first_free(self, ports: list[int]) -> int:
        for port in ports[:-1]:
            with suppress(_PortError):
                return await self._start(port)
        return await self._start(ports[-1])

    async def _keep_running(self, port: int) -> None:
        wait = 0.1
        clock = asyncio.get_running_loop().time
        while True:
            since = clock()
            await _until(self._has_ended, every=0.2)
            steady = clock() - since > _LONGEST_RESTART_WAIT_SECONDS
            wait = 0.1 if steady else min(wait * 2, _LONGEST_RESTART_WAIT_SECONDS)
            log.warning("embedded broker ended; starting it again", status=self._server.returncode)
            await asyncio.sleep(wait)
            try:
                await self._start(port)
            except RemitError as error:
                log.error("embedded broker did not start", cause=error.message)

    async def _start(self, port: int) -> int:
        """Returns the port, once clients are served on it."""
        await self._running.aclose()
        self._home.write(files.CONFIG, self._configuration(port))
        with self._open(files.SERVER_LOCK) as lock:
            await self._evict_earlier_server(lock)
            mend_stream_keys(self._home)
            unsettled = []
            if self._binary.version < SOUND_SINCE:
                unindex_empty_streams(self._home)
                unsettled = without_index(self._home)
            for stale in self._folder.glob("*.ports"):
                stale.unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                (self._home.path / files.LOG).replace(self._home.path / files.EARLIER_LOG)
            self._spawn(lock)
        # No deadline: a large store takes as long to open as it takes.
        await _until(lambda: self._has_ended() or self._bound_port() is not None)
        if not self._has_ended() and (bound := self._bound_port()):
            if unsettled:
                await settle(ServerAddress((_url(bound),), SERVICE, self._logins[0].password), unsettled)
            return bound
        raise self._why_it_ended(port)

    def _spawn(self, lock: IO[str]) -> None:
        lock.truncate(0)
        try:
            guard = subprocess.Popen(
                _GUARD, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0
            )
            self._running.enter_context(guard)
            with self._open(files.LOG) as output:
                self._server = subprocess.Popen(
                    [self._binary.path, "--config", self._home.path.absolute() / files.CONFIG],
                    cwd=self._home.path,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=[lock.fileno()],
                    process_group=guard.pid,
                )
        except OSError as error:
            raise RemitError("broker_failed", f"cannot run {self._binary.path}: {error.strerror}") from None
        self._running.push_async_callback(_stop, self._server)
        lock.write(str(self._server.pid))

    async def _evict_earlier_server(self, lock: IO[str]) -> None:
        """Stops the last owner's server, which may still be stopping or have lost its guard.

        Two servers would ruin one store.
        """
        for how in (signal.SIGTERM, signal.SIGKILL):
            if files.try_lock(lock):
                return
            with suppress(OSError, ValueError):
                os.kill(int(self._home.read(files.SERVER_LOCK) or ""), how)
            with suppress(TimeoutError):
                await asyncio.wait_for(_until(lambda: files.try_lock(lock)), _STOP_SECONDS)
        if not files.try_lock(lock):
            raise RemitError("already_up", f"a nats-server still uses {self._folder}; stop it first")

    def _configuration(self, port: int) -> str:
        # Paths are relative to the home, because the server's syntax cannot quote every folder name.
        # There are no accounts, because each has a store of its own, and [users] may come and go.
        return (
            "# Written anew at every start.\n"
            f'listen: "127.0.0.1:{port or -1}"\n'
            f'ports_file_dir: "{files.FOLDER}"\n'
            f"authorization {{\n  timeout: 10\n{users_setting(self._logins, '  ')}}}\n"
            f"{jetstream_setting(files.STORE, self._store_key, self._binary.version)}"
        )

    def _has_ended(self) -> bool:
        return self._server.poll() is not None

    def _bound_port(self) -> int | None:
        with suppress(OSError, ValueError, KeyError):
            (ports,) = self._folder.glob("*.ports")
            return urlsplit(json.loads(ports.read_bytes())["nats"][0]).port
        return None

    def _why_it_ended(self, port: int) -> RemitError:
        path = self._home.path / files.LOG
        last = (self._home.read(files.LOG) or "").rpartition("\n")[2]
        if "Error listening on port" in last:
            cause = last.rpartition(": ")[2].strip('"')
            return _PortError("bad_config", f"cannot listen on port {port}: {cause}; set another REMIT_NATS_PORT")
        return RemitError(
            "broker_failed", f"{self._binary} ended with status {self._server.returncode} as it started; see {path}"
        )

    def _open(self, name: str) -> IO[str]:
        self._home.create()
        with self._home.explained():
            self._folder.mkdir(mode=0o700, exist_ok=True)
            return (self._home.path / name).open("a")


class _PortError(RemitError):
    pass


def _url(port: int) -> str:
    return f"nats://127.0.0.1:{port}"


def _hash(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


async def _stop(server: subprocess.Popen[bytes]) -> None:
    server.terminate()
    server.send_signal(signal.SIGCONT)
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(_until(lambda: server.poll() is not None), _STOP_SECONDS)
    finally:
        server.kill()
        server.wait()


async def _until(condition: Callable[[], bool], every: float = 0.01) -> None:
    while not condition():  # noqa: ASYNC110 (another process changes it)
        await asyncio.sleep(every)


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
