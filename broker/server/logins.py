"""NATS logins: one for workers and `serve`, and one for each user that reaches only that user's subjects."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import bcrypt

from ...base.errors import RemitError
from ...base.json import Json
from .. import subjects
from ..home import MIN_KEY_LENGTH, Home, new_secret

SERVICE = "remit.service"
"""No name in [users] has a dot, so none can be this."""
USERS_FOLDER = "users"
_FOLDERS = "login-folders.txt"

_NEWER_SETTINGS = (
    ((2, 11), "# Keep these out of reach: past them the server sends an error to any reply subject that a user names."),
    ((2, 11), "max_buffered_msgs: 2000000000"),
    ((2, 11), "max_buffered_size: 1024GB"),
)
_BCRYPT_BYTES = 72
# The passwords are random, so more rounds would only let a stranger keep the server busy.
_BCRYPT_ROUNDS = 4


@dataclass(frozen=True)
class Login:
    """A name and password on the NATS server. A user's is limited to that user's subjects."""

    name: str
    password: str

    def entry(self) -> str:
        """This login in a server's list of users."""
        hashed = bcrypt.hashpw(self.password.encode()[:_BCRYPT_BYTES], bcrypt.gensalt(_BCRYPT_ROUNDS)).decode()
        limits = {} if is_whole_account(self.name) else {"permissions": _permissions(self.name)}
        return json.dumps({"user": self.name, "password": hashed} | limits)


def is_whole_account(login: str) -> bool:
    """Whether it may use all subjects of its account, as the service's and a user's login for agent clients may."""
    return "." in login


def _permissions(user: str) -> Json:
    # Not $SRV either: it answers to any inbox.
    own = [subjects.mission("*", user), subjects.api(user, "*"), subjects.trigger(user, "*")]
    return {
        "publish": {"allow": [*own, subjects.synadia("prompt", user, "*"), subjects.synadia_own(user, "answer.*")]},
        "subscribe": {"allow": [f"remit.live.{user}.>", f"{subjects.inbox(user)}.>"]},
    }


def users_setting(logins: Collection[Login], indent: str) -> str:
    entries = "".join(f"{indent}  {login.entry()}\n" for login in logins)
    return f"{indent}users: [\n{entries}{indent}]\n"


def jetstream_setting(store: str, key: str | None, version: tuple[int, ...] | None) -> str:
    """The `jetstream` block for a server of that version, where None is a current one."""
    lines = [f"store_dir: {json.dumps(store, ensure_ascii=False)}", "sync_interval: always"]
    if key is not None:
        lines.insert(1, f"key: {json.dumps(key)}")
    lines += [line for since, line in _NEWER_SETTINGS if version is None or version >= since]
    return "jetstream {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def context_of(user: str) -> str:
    return f"{USERS_FOLDER}/{user}.json"


def agent_context_of(user: str) -> str:
    return f"{USERS_FOLDER}/agents/{user}.json"


def keep_users(folder: Home, users: Collection[str], url: str) -> list[Login]:
    """Writes a context for each user, and deletes those of users who have left."""
    for user in set(users_in(folder)).difference(users):
        _remove_contexts(folder, user)
    return [keep_login(folder, context_of(user), user, url) for user in users]


def users_in(folder: Home) -> list[str]:
    """Lists the users who have a context in that folder."""
    names = sorted(path.stem for path in (folder.path / USERS_FOLDER).glob("*.json"))
    return [
        name for name in names if read_context(folder, context_of(name)).get("inbox_prefix") == subjects.inbox(name)
    ]


def note_folder(home: Home, folder: Path) -> None:
    """Remembers where a shared server's contexts are, for `drop_users`."""
    if str(folder) not in (known := (home.read(_FOLDERS) or "").splitlines()):
        home.write(_FOLDERS, "".join(f"{each}\n" for each in (*known, folder)))


def drop_users(home: Home, users: Collection[str]) -> None:
    """Deletes their contexts, so that whoever gets such a name next gets another password."""
    for folder in (home, *(Home(Path(each)) for each in (home.read(_FOLDERS) or "").splitlines())):
        for user in set(users_in(folder)).intersection(users):
            _remove_contexts(folder, user)


def _remove_contexts(folder: Home, user: str) -> None:
    folder.remove(agent_context_of(user))
    folder.remove(context_of(user))


def keep_login(folder: Home, file: str, name: str, url: str) -> Login:
    """Writes a login's context. One that exists keeps its password, and whatever was added to it."""
    old = read_context(folder, file)
    # Where file names ignore letter case, `Ann` would otherwise get the password of `ann`.
    if old and old.get("user") != name:
        raise RemitError("bad_config", f"{folder.path / file} is not the login of {name}; delete it, or rename them")
    password = old.get("password") or new_secret()
    if not isinstance(password, str) or len(password) < MIN_KEY_LENGTH:
        raise RemitError("bad_config", f"the password in {folder.path / file} needs {MIN_KEY_LENGTH} characters")
    context = old | {"url": url, "user": name, "password": password}
    context |= {} if is_whole_account(name) else {"inbox_prefix": subjects.inbox(name)}
    if context != old:
        folder.write(file, json.dumps(context, indent=2) + "\n")
    return Login(name, password)


def read_context(folder: Home, file: str) -> Json:
    try:
        context = json.loads(folder.read(file) or "{}")
    except (ValueError, RecursionError):
        context = None
    if not isinstance(context, dict):
        raise RemitError("bad_config", f"{folder.path / file} is not a NATS context; delete it to get a new one")
    return context
