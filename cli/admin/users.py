"""`remit users`, with `apply`, `clear` and `nats`."""

import shlex
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import click
from msgspec import structs

from ...actors.roster import change_users, names_in_use, refuse_inheritance
from ...base.customers import all_customers
from ...base.errors import RemitError
from ...base.json import Json
from ...broker.connection.address import ServerAddress
from ...broker.deployment import Deployment
from ...broker.home import Home
from ...broker.server import logins, shared_server
from ...broker.server.binary import find_binary
from ...events.policy.rights import EVERYTHING, Roster, User
from ..invocation import Invocation, config_option, json_option, pass_invocation
from ..options import yes_option
from ..runtime.session import with_deployment
from ..terminal import output
from ..terminal.sanitize import as_json

_COLUMNS = ("id", "roles", "agents", "tools", "scopes", "audits", "funds")
_OPEN = "any name is a user with full rights over their own missions"


_same_person_option = click.option(
    "--same-person",
    metavar="NAME",
    multiple=True,
    help="The data still stored under this returning name is its new holder's own.  [repeatable]",
)


@click.group(invoke_without_command=True)
@json_option
@config_option
@pass_invocation
def users(invocation: Invocation) -> None:
    """List the deployment's users, or change them."""
    if click.get_current_context().invoked_subcommand is None:
        _show_users(invocation)


@users.command()
@yes_option
@_same_person_option
@json_option
@config_option
@pass_invocation
def apply(invocation: Invocation, yes: bool, same_person: tuple[str, ...]) -> None:
    """Make this file's [users] the deployment's.

    Every process follows within a second. Whoever is no longer listed loses their tokens.
    """
    _replace(invocation, _configured_roster(invocation), same_person, None if yes else "Apply this?")


@users.command()
@yes_option
@_same_person_option
@json_option
@config_option
@pass_invocation
def clear(invocation: Invocation, yes: bool, same_person: tuple[str, ...]) -> None:
    """Drop the users, so that any name has full rights."""
    _replace(invocation, Roster(), same_person, None if yes else f"Afterwards {_OPEN}. Drop them?")


@users.command()
@click.option("--out", metavar="DIR", required=True, type=click.Path(file_okay=False, path_type=Path), help="Where to.")
@click.option("--url", metavar="URL", help="The server.  [default: as before, or nats://127.0.0.1:4222]")
@json_option
@config_option
@pass_invocation
def nats(invocation: Invocation, out: Path, url: str | None) -> None:
    """Write a shared server's logins and permissions.

    Each of this file's [users] gets a NATS CLI context that reaches only their own subjects, and workers and `serve`
    get one that reaches all. Run it again after changing [users]; passwords are kept.
    """
    _write_logins(invocation, out, url)
    _note_logins(out)


def _show_users(invocation: Invocation) -> None:
    roster = _stored(invocation)
    users = [_described(id, user) for id, user in sorted(roster.everyone.items())]
    if invocation.json:
        print(as_json({"users": users}))
    elif not users:
        none = "Nobody has signed in yet." if roster.provider else f"No users are stored, so {_OPEN}."
        output.say((none, "dim"), stderr=True)
    else:
        customers = [each | {"name": "each customer"} for user in users if (each := user["customers"])]
        output.table([*map(str.upper, _COLUMNS), "NAME"], map(_row, [*users, *customers]))


def _note_logins(folder: Path) -> None:
    with suppress(RemitError):  # A container that only writes the logins may have no home.
        logins.note_folder(Home.from_environment(), folder.expanduser().absolute())


def _configured_roster(invocation: Invocation) -> Roster:
    settings = invocation.settings(required=True)
    if settings.roster.users is None:
        raise RemitError("config", f"{settings.path} has no users; add a table such as [users.ann]")
    return settings.roster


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
    before = await deployment.directory.roster()
    old, new, is_closed = before.users or {}, roster.users or {}, roster.users is not None
    # Before the first roster, whoever has used the deployment is a user.
    present = set(old if before.users is not None or not is_closed else await names_in_use(deployment))
    return {
        "added": sorted(new.keys() - old.keys()),
        "changed": sorted(id for id in new.keys() & old.keys() if new[id] != old[id])
        + ["[oidc]"] * (roster.provider != before.provider),
        "removed": sorted(id for id in present - new.keys() if not (is_closed and roster.get(id))),
        "left_without_agents": sorted(
            id for id in present & new.keys() if new[id].scope.agents == () and (not old or old[id].scope.agents != ())
        ),
    }


def _described(id: str, user: User) -> Json:
    """Describe a user with the keys of a [users] table, and with what the roles grant written out."""
    fields = structs.asdict(user)
    grants = {key: [EVERYTHING] if it is None else it for key, it in structs.asdict(fields.pop("scope")).items()}
    del fields["service_daily_tokens"]
    fields["customers"] = user.customers and _described(all_customers(id), user.customers)
    return {"id": id} | fields | grants


def _row(user: Json) -> list[str]:
    def listed(names: Iterable[str]) -> str:
        return ",".join(names) or "-"

    name = f"{user['name']} (read-only)" if user["read_only"] else user["name"]
    return [user["id"], *(listed(user[key]) for key in _COLUMNS[1:]), name]


def _write_logins(invocation: Invocation, out: Path, url: str | None) -> None:
    users, folder = list(_configured_roster(invocation).users or ()), Home(out.expanduser().absolute())
    url, version = None if url is None else str(ServerAddress.from_url(url)), None
    with suppress(RemitError):  # The server may be on another machine.
        version = find_binary().version
    prompts = any(agent.synadia for agent in invocation.settings(required=True).agents.values())
    try:
        shared_server.write_server_files(folder, users, url, version, for_agent_clients=prompts)
    except RemitError as error:
        raise RemitError(error.code, error.message.replace("REMIT_HOME", "--out")) from None
    server, service = (str(folder.path / name) for name in (shared_server.CONFIG, shared_server.SERVICE_CONTEXT))
    if invocation.json:
        contexts = {user: str(folder.path / logins.context_of(user)) for user in users}
        print(as_json({"server": server, "service": service, "users": contexts}))
        return
    output.say(("✓ ", "green"), output.line(f"Wrote logins for {', '.join(users) or 'the service'}."))
    for who, how in {
        "the server": f"nats-server -c {shlex.quote(server)}   # if it runs, send it SIGHUP",
        "workers, serve": f"export NATS_CONTEXT={shlex.quote(service)}",
        "each user": f"export NATS_CONTEXT={shlex.quote(str(folder.path / logins.context_of('NAME')))}",
        "agent clients": str(folder.path / logins.agent_context_of("NAME")) if prompts else "",
    }.items():
        if how:
            output.say((f"  {who:<16}", "dim"), output.line(how))
