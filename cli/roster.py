"""`remit users`, with `apply` and `clear`."""

import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import click
from msgspec import structs

from ..actors.roster import change_users, names_in_use, refuse_inheritance
from ..base.errors import RemitError
from ..base.json import Json
from ..broker.deployment import Deployment
from ..broker.home import Home
from ..broker.server import logins
from ..config.users import roster_of
from ..events.policy.rights import EVERYTHING, Roster, User
from . import output
from .invocation import Invocation
from .sanitize import as_json
from .session import with_deployment

_COLUMNS = ("id", "roles", "agents", "tools", "scopes", "audits", "funds")
_OPEN = "any name is a user with full rights over their own missions"


def show(invocation: Invocation) -> None:
    users = [_described(id, user) for id, user in sorted((_stored(invocation).users or {}).items())]
    if invocation.json:
        print(as_json({"users": users}))
    elif not users:
        output.say((f"No users are stored, so {_OPEN}.", "dim"), stderr=True)
    else:
        output.table([*map(str.upper, _COLUMNS), "NAME"], map(_row, users))


def apply(invocation: Invocation, same_people: Iterable[str], *, asks: bool) -> None:
    _replace(invocation, configured_roster(invocation), same_people, "Apply this?" if asks else None)


def clear(invocation: Invocation, same_people: Iterable[str], *, asks: bool) -> None:
    _replace(invocation, Roster(), same_people, f"Afterwards {_OPEN}. Drop them?" if asks else None)


def note_logins(folder: Path) -> None:
    with suppress(RemitError):  # A container that only writes the logins may have no home.
        logins.note_folder(Home.from_environment(), folder.expanduser().absolute())


def configured_roster(invocation: Invocation) -> Roster:
    settings = invocation.settings(required=True)
    if not settings.users:
        raise RemitError("config", f"{settings.path} has no users; add a table such as [users.ann]")
    return roster_of(settings.users, settings.roles)


def _stored(invocation: Invocation) -> Roster:
    return with_deployment(invocation, lambda deployment: deployment.directory.roster())


def _replace(invocation: Invocation, roster: Roster, same_people: Iterable[str], question: str | None) -> None:
    same = {name.strip() for given in same_people for name in (given, *given.split(","))}
    changes = with_deployment(invocation, lambda deployment: _changes(deployment, roster, same))
    summary = "; ".join(f"{kind.replace('_', ' ')}: {', '.join(ids)}" for kind, ids in changes.items() if ids)
    if summary and question:
        if not (sys.stdin and sys.stdin.isatty()):
            raise click.UsageError(f"this would change the users ({summary}); add --yes to do it")
        output.say(output.line(f"To be {summary}."), stderr=True)
        if not click.confirm(question, err=True):
            raise RemitError("declined", "nothing was changed")
    with_deployment(invocation, lambda deployment: change_users(deployment, roster, same))
    if roster.users is not None:
        logins.drop_users(Home.from_environment(), changes["removed"])
    if invocation.json:
        print(as_json(changes))
    else:
        output.say(("✓ ", "green"), output.line(f"Users {summary or 'are as they were'}."))


async def _changes(deployment: Deployment, roster: Roster, same_people: Collection[str]) -> dict[str, list[str]]:
    await refuse_inheritance(deployment, roster, same_people)
    old, new = (await deployment.directory.roster()).users or {}, roster.users or {}
    # Before the first roster, whoever has used the deployment is a user.
    present = set(old or (await names_in_use(deployment) if new else ()))
    return {
        "added": sorted(new.keys() - old.keys()),
        "changed": sorted(id for id in new.keys() & old.keys() if new[id] != old[id]),
        "removed": sorted(present - new.keys()),
        "left_without_agents": sorted(
            id for id in present & new.keys() if new[id].scope.agents == () and (not old or old[id].scope.agents != ())
        ),
    }


def _described(id: str, user: User) -> Json:
    """With the keys of a [users] table, and what the roles grant written out."""
    fields = structs.asdict(user)
    grants = {key: [EVERYTHING] if it is None else it for key, it in structs.asdict(fields.pop("scope")).items()}
    return {"id": id} | fields | grants


def _row(user: Json) -> list[str]:
    def listed(names: Iterable[str]) -> str:
        return ",".join(names) or "-"

    name = f"{user['name']} (read-only)" if user["read_only"] else user["name"]
    return [user["id"], *(listed(user[key]) for key in _COLUMNS[1:]), name]
