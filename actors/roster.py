"""Changing the deployment's roster, which every process enforces. A process that starts may only store the first."""

import asyncio
from collections.abc import Collection, Iterable
from itertools import islice

import structlog

from ..base.customers import service_of
from ..base.errors import RemitError
from ..broker import subjects
from ..broker.deployment import Deployment
from ..broker.jetstream.user_queues import open_queue
from ..config.settings import Settings
from ..events.policy.members import Membership
from ..events.policy.rights import Roster

log = structlog.get_logger()

_MOST_NAMED = 20


async def adopt_users(deployment: Deployment, settings: Settings) -> None:
    """Store the file's users if the deployment has never had any. Raises RemitError if that locks someone out."""
    given, directory = settings.roster, deployment.directory
    if given.users is None or await directory.stored_roster() is not None:
        return
    in_use = await names_in_use(deployment)
    shut_out = [id for id in in_use if (user := given.get(id)) is None or user.scope.agents == ()]
    # Another process may have stored the first users meanwhile, and those may have begun to work.
    if shut_out and await directory.stored_roster() is None:
        services = sorted({service for id in shut_out if (service := service_of(id))})
        kept = f"give {_listed(services)} the key `customers`, " if services else ""
        raise RemitError(
            "config",
            f"the [users] of {settings.path} would lock out {_listed(shut_out)}, in use here: give each "
            f'{"but customers " * bool(services)}a table with `agents`, such as agents = ["*"], {kept}'
            "or confirm it with `remit users apply`",
        )
    await _open_queues(deployment, await directory.stored_roster() or given)
    if await directory.set_first_roster(given):
        log.info("stored this file's [users]; from now on only `remit users apply` and `remit users clear` change them")
    else:
        await _open_queues(deployment, await directory.stored_roster() or given)


async def difference(deployment: Deployment, settings: Settings) -> str | None:
    """Return a warning for the operator if the file's users are not those that count."""
    given, stored = settings.roster, await deployment.directory.stored_roster() or Roster()
    if given == stored or settings.path is None:
        return None
    if given.users is None:
        return "this file has no [users], so those stored before still count; `remit users clear` drops them"
    if stored.users is None:
        return "this file's [users] do not count, and any name has full rights, until `remit users apply`"
    tables = "[users] and [oidc]" if given.provider or stored.provider else "[users]"
    return f"this file's {tables} differ from the deployment's, which count; `remit users apply` changes them"


async def change_users(deployment: Deployment, roster: Roster, same_people: Collection[str] = ()) -> None:
    """Replaces the roster at the operator's word. Whoever is off it, before or after, loses their tokens."""
    await refuse_inheritance(deployment, roster, same_people)
    await deployment.tokens.revoke_departed()
    await apply_users(deployment, roster)
    await deployment.tokens.revoke_departed()


async def refuse_inheritance(deployment: Deployment, roster: Roster, same_people: Collection[str]) -> None:
    """Raise if the roster brings back a name that still has data, unless it is for the same person."""
    old = await deployment.directory.stored_roster() or Roster()
    # A service that has stayed gets its customers back with the right to act for them.
    owners = {id: service_of(id) or id for id in await _owners(deployment)}
    returning = [id for id, name in owners.items() if old.get(name) is None and roster.get(name) is not None]
    if held := [id for id in returning if id not in same_people and owners[id] not in same_people]:
        name = held[0] if len(held) == 1 else "NAME"
        raise RemitError(
            "conflict",
            f"data of an earlier user is still stored under {_listed(held)}, and whoever gets the name could read it. "
            f"If it is theirs, add `--same-person {name}`; if not, run `remit erase --everything --owner {name}`",
        )


async def names_in_use(deployment: Deployment) -> list[str]:
    """Return the user names that have data or a valid token."""
    return sorted({*await _owners(deployment), *(token.user for token in await deployment.tokens.valid())})


async def apply_users(deployment: Deployment, roster: Roster) -> None:
    """Stores a roster unchecked. A deployment that never had users can still adopt its first after an empty one."""
    await _open_queues(deployment, roster)
    if roster != (await deployment.directory.stored_roster() or Roster()):
        await deployment.directory.set_roster(roster)


async def _owners(deployment: Deployment) -> list[str]:
    """Return the names that have data.

    All that a user stores is under their key or, with devices, their identity. Erasing the user deletes both.
    """
    return await deployment.keys.users()


async def _open_queues(deployment: Deployment, roster: Roster) -> None:
    users = dict(roster.users or {})
    if roster.provider and (member := next(iter(roster.provider.groups.values()), None)):
        stored = deployment.directory.changes(subjects.membership("*"), Membership, 0)
        users = {each.id: member async for _, _, each in stored if each.id} | users
    remaining = iter(users.items())
    while some := list(islice(remaining, 32)):
        await asyncio.gather(*(open_queue(deployment.streams, id, user.concurrency or -1) for id, user in some))


def _listed(names: Iterable[str]) -> str:
    shown = [repr(name) for name in names]
    more = f" and {len(shown) - _MOST_NAMED} more" if len(shown) > _MOST_NAMED else ""
    return ", ".join(shown[:_MOST_NAMED]) + more
