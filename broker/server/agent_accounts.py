"""An account for each user's agent clients.

The clients of Synadia's agent protocol all take their replies below `_INBOX.agents`. Within one account, no permission
could keep one user from reading the replies of another.
"""

import json
from collections.abc import Collection

from ...base.json import Json
from .. import subjects
from ..home import Home
from .logins import agent_context_of, keep_login, users_setting

_STREAMED = {"response_type": "stream", "response_threshold": "70m"}


def exports_setting(users: Collection[str], indent: str) -> str:
    """What the account REMIT offers to those accounts."""
    exports: list[Json] = []
    for user in users:
        only = {"accounts": [_account(user)]}
        exports += [{"service": subject} | _STREAMED | only for subject in _services(user)]
        exports.append({"stream": subjects.synadia("hb", user, "*")} | only)
    return _list("exports", exports, indent) if users else ""


def agent_account(folder: Home, user: str, url: str) -> str:
    """Writes the context of the user's agent clients, and returns their account's entry."""
    login = keep_login(folder, agent_context_of(user), f"{user}.agents", url)
    imports: list[Json] = [
        {"service": {"account": "REMIT", "subject": subject}, "to": local} for subject, local in _services(user).items()
    ]
    imports.append({"stream": {"account": "REMIT", "subject": subjects.synadia("hb", user, "*")}})
    return f"  {_account(user)} {{\n{users_setting([login], '    ')}{_list('imports', imports, '    ')}  }}\n"


def _account(user: str) -> str:
    return f"REMIT_AGENTS_{user}"


def _services(user: str) -> dict[str, str]:
    """By its subject in Remit's account, the subject that each has in the user's."""
    same = [
        *(subjects.synadia(verb, user, "*") for verb in ("prompt", "status")),
        subjects.synadia_own(user, "answer.*"),
    ]
    return {subject: subject for subject in same} | {subjects.synadia_own(user, "srv.>"): "$SRV.>"}


def _list(name: str, entries: list[Json], indent: str) -> str:
    lines = "".join(f"{indent}  {json.dumps(entry)}\n" for entry in entries)
    return f"{indent}{name}: [\n{lines}{indent}]\n"
