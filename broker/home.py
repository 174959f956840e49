"""The folder that holds this device's state and keys. Nothing is created until something must be stored."""

import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import RemitError
from ..base.files import read_text
from ..events.ids import is_id

MIN_KEY_LENGTH = 32
KEY_FILE = "deployment.key"
NEXT_KEY_FILE = "deployment.key.next"
"""There while a rotation is under way."""


@dataclass(frozen=True)
class Home:
    """The home folder. Its files are private, and each is written in one step."""

    path: Path

    @classmethod
    def from_environment(cls) -> "Home":
        return cls(Path(os.environ.get("REMIT_HOME", "").strip() or ".remit").expanduser().absolute())

    def create(self) -> Path:
        """Makes the folder if it is missing, private and ignored by git, and returns it."""
        with self.explained():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not (self.path / ".gitignore").exists():
                self._publish(".gitignore", "*\n", replace=False)
        return self.path

    def deployment_key(self, *, create: bool) -> str | None:
        """REMIT_KEY, or else the stored key. None if there is neither and `create` is false."""
        return key_in_variable("REMIT_KEY") or checked_key(
            self.keep(KEY_FILE, new_secret) if create else self.read(KEY_FILE), self.path / KEY_FILE
        )

    def device_id(self) -> str:
        device = self.keep("device.id", lambda: secrets.token_hex(8))
        if not is_id(device):
            raise RemitError("bad_home", f"{self.path / 'device.id'} holds no device id; delete it to get a new one")
        return device

    def read(self, name: str) -> str | None:
        """A file's text without the white space around it, or None if there is no such file."""
        with self.explained():
            try:
                return read_text(self.path / name).strip()
            except FileNotFoundError:
                return None
            except UnicodeDecodeError:
                raise RemitError("bad_home", f"{self.path / name} is not UTF-8 text") from None

    def keep(self, name: str, make: Callable[[], str]) -> str:
        """Returns a file's text, creating the file on first use. Processes that race all get the winner's text."""
        if self.read(name) is None:
            self.create()
            self._publish(name, make() + "\n", replace=False)
        return self.read(name) or ""

    def write(self, name: str, text: str) -> None:
        """Replaces a private file in one step."""
        self.create()
        self._publish(name, text, replace=True)

    def remove(self, name: str) -> None:
        with self.explained():
            (self.path / name).unlink(missing_ok=True)

    def _publish(self, name: str, text: str, *, replace: bool) -> None:
        target = self.path / name
        with self.explained():
            target.parent.mkdir(mode=0o700, exist_ok=True)
            descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".draft-")
            try:
                with open(descriptor, "w", encoding="utf-8") as file:
                    file.write(text)
                    file.flush()
                    os.fsync(descriptor)
                # A link, unlike a rename, fails where the target exists.
                with suppress(FileExistsError):
                    (os.replace if replace else os.link)(draft, target)
            finally:
                Path(draft).unlink(missing_ok=True)
            # A key lost in a power cut would take the whole journal with it.
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns an OSError into RemitError "bad_home", with a message of one line."""
        try:
            yield
        except OSError as error:
            where = error.filename or self.path
            raise RemitError("bad_home", f"cannot use {where}: {error.strerror} (REMIT_HOME moves it)") from None


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def key_in_variable(name: str) -> str | None:
    return checked_key(os.environ.get(name, "").removeprefix("\ufeff").strip() or None, name)


def checked_key(key: str | None, source: str | Path) -> str | None:
    if key is not None and len(key) < MIN_KEY_LENGTH:
        raise RemitError(
            "bad_key", f"the deployment key in {source} has {len(key)} characters; it needs {MIN_KEY_LENGTH} or more"
        )
    return key
