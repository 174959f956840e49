"""Who may use an outside provider, and each user's own keys and switches.

Every change is a new record, so that the one it replaces can be erased. The key is sealed once more inside it, under
the user's key, so that neither a takeout nor a grant of the record shows it.
"""

import secrets
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec import convert, to_builtins

from ....broker import subjects
from ....broker.stores.records import Author
from ....events.crypto.sealing import Sealed
from ....events.ids import Actor, RecordId
from ....events.policy.rights import Roster
from ....events.values import Value
from ...base import ToolInvocation
from ..settings import ProviderSettings, Use

if TYPE_CHECKING:
    from ....broker.deployment import Deployment

_MODULE = "_providers"
"""No declared module's name begins like this, so no tool or record verb reaches it."""


class ProviderOffer(Value):
    """The providers that the operator configured, each with who may opt in, as stored in the directory."""

    v: int
    who: dict[str, tuple[str, ...]]

    @classmethod
    def of(cls, providers: Mapping[str, ProviderSettings]) -> "ProviderOffer":
        return cls(1, {name: tuple(map(_tidy, provider.who)) for name, provider in providers.items()})

    def open_to(self, user: str, roster: Roster) -> list[str]:
        return [name for name, people in self.who.items() if roster.is_among(user, people)]


class Choice(Value):
    """A user's stored choice for one provider: what to use it for, and their key, sealed."""

    v: int
    provider: str
    uses: tuple[Use, ...]
    sealed: Sealed


class Account(Value):
    """A user's `Choice` with its key decrypted."""

    provider: str
    uses: tuple[Use, ...]
    key: str

    def __repr__(self) -> str:
        return f"<Account {self.provider}>"


async def announce(deployment: "Deployment", providers: Mapping[str, ProviderSettings]) -> None:
    """Publish the offer in the directory, for the processes that have no configuration file."""
    await deployment.directory.put(subjects.PROVIDERS, ProviderOffer.of(providers))


async def announced(deployment: "Deployment") -> ProviderOffer | None:
    return await deployment.directory.get(subjects.PROVIDERS, ProviderOffer)


async def key_of(run: ToolInvocation, name: str) -> str | None:
    """The user's key for a provider.

    It is None unless they are allowed the provider, have stored a key, and have switched it on.
    """
    offer = await announced(run.recorded.deployment) if run.recorded else None
    return next((each.key for each in await usable(run, offer) if each.provider == name), None) if offer else None


async def usable(run: ToolInvocation, offer: ProviderOffer) -> list[Account]:
    """The user's accounts that are allowed and switched on, in the order of the offer."""
    if not (run.recorded and offer.who):
        return []
    deployment, user = run.recorded.deployment, run.context.user
    allowed = offer.open_to(user, await deployment.directory.roster())
    accounts = await accounts_of(deployment, user) if allowed else {}
    return [accounts[name] for name in allowed if name in accounts and accounts[name].uses]


async def accounts_of(deployment: "Deployment", user: str) -> dict[str, Account]:
    """The user's accounts by provider. There are none where the user's key is missing, as under a grant."""
    if not (ids := await stored_ids(deployment, user)) or (above := await deployment.keys.for_user(user)) is None:
        return {}
    records = [record for id in ids if (record := await deployment.records.load(id)).exists]
    # Two devices may each have made one.
    choices = [convert(each.values, Choice) for each in sorted(records, key=lambda each: each.history[-1].edit.clock)]
    return {
        each.provider: Account(each.provider, each.uses, above.open(each.sealed, _place(each.provider)).decode())
        for each in choices
    }


async def stored_ids(deployment: "Deployment", user: str, provider: str = "") -> list[RecordId]:
    edits = deployment.streams.scan(subjects.RECORDS, subjects.record(RecordId(user, _MODULE, "*"), "edit"))
    names = dict.fromkeys([subjects.record_in(each.subject).record async for each in edits])
    return [RecordId(user, _MODULE, name) for name in names if name.startswith(provider)]


async def store(deployment: "Deployment", actor: Actor, account: Account) -> None:
    sealed = (await deployment.keys.require_user(actor.id)).seal(account.key.encode(), _place(account.provider))
    values = to_builtins(Choice(1, account.provider, account.uses, sealed))
    id = RecordId(actor.id, _MODULE, f"{account.provider}-{secrets.token_hex(8)}")
    await deployment.records.write(id, "set", Author(actor), lambda _: values)


def _place(provider: str) -> str:
    return f"provider key {provider}"


def _tidy(person: str) -> str:
    prefix, colon, role = person.partition(":")
    return f"{prefix.strip().lower()}:{role.strip()}" if colon else person.strip()
