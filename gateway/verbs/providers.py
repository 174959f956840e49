"""The verbs by which people store their own keys for outside providers, and switch them on. None shows a key."""

import re

from ...actors.admin.erasure import erase_record
from ...api.common import Request
from ...api.providers import ProviderReply, ProviderRequest, ProviderSetRequest, ProvidersReply, ProviderVerbs
from ...base.errors import RemitError, suggestion
from ...events.ids import RecordId
from ...events.policy.rights import Rights
from ...tools.research.search import keys
from ...tools.research.settings import USES
from .binding import handles
from .caller import Caller


@handles(ProviderVerbs.provider_list)
async def list_(caller: Caller, request: Request) -> ProvidersReply:
    _require_owner(caller, request)
    await caller.require_key()
    accounts, allowed = await keys.accounts_of(caller.deployment, caller.id), await _allowed(caller)
    return {"providers": [_shape(name, accounts.get(name), allowed) for name in USES]}


@handles(ProviderVerbs.provider_set)
async def set_(caller: Caller, request: ProviderSetRequest) -> ProviderReply:
    name, deployment, allowed = _named(caller, request), caller.deployment, await _allowed(caller)
    if request.key or request.uses != ():  # Anyone may switch off.
        Rights(caller.id, caller.user, ()).check_write("setting a provider")
        if allowed is not None and name not in allowed:
            raise RemitError("forbidden", f"{caller.id} is not among `who` of [research.providers.{name}]")
    if not set(request.uses or ()) <= set(USES[name]):
        raise RemitError("bad_request", f"uses: those of {name} are {', '.join(USES[name])}")
    older = await keys.stored_ids(deployment, caller.id, name)
    before = None
    if request.key is None or request.uses is None:
        before = (await keys.accounts_of(deployment, caller.id)).get(name)
    key = (request.key or (before.key if before else "")).removeprefix("\ufeff")
    if not key:
        raise RemitError("bad_request", f"key: you have stored none for {name}, so give one")
    if not re.fullmatch(r"[!-~]{8,1000}", key):
        raise RemitError("bad_request", "key: expected 8 to 1,000 ASCII characters without spaces")
    uses = request.uses if request.uses is not None else before.uses if before else ()
    account = keys.Account(name, tuple(use for use in USES[name] if use in uses), key)
    await keys.store(deployment, caller.roster.actor(caller.id), account)
    await _erase(caller, older)
    return _shape(name, account, allowed)


@handles(ProviderVerbs.provider_remove)
async def remove(caller: Caller, request: ProviderRequest) -> ProviderReply:
    name = _named(caller, request)
    if not (ids := await keys.stored_ids(caller.deployment, caller.id, name)):
        raise RemitError("not_found", f"you have stored no key for {name}")
    await _erase(caller, ids)
    return _shape(name, None, await _allowed(caller))


async def _erase(caller: Caller, ids: list[RecordId]) -> None:
    for id in ids:
        await erase_record(caller.deployment, id, caller.roster.actor(caller.id), wait=False)


async def _allowed(caller: Caller) -> list[str] | None:
    """The providers that are open to the caller, or None until a worker has said what its file allows."""
    offer = await keys.announced(caller.deployment)
    return offer.open_to(caller.id, caller.roster) if offer else None


def _named(caller: Caller, request: ProviderRequest) -> str:
    _require_owner(caller, request)
    if (name := request.provider.lower()) not in USES:  # Not repeated: it may be a key in the wrong place.
        raise RemitError("not_found", f"there is no such provider; {suggestion(name[:100], USES)}")
    return name


def _require_owner(caller: Caller, request: Request) -> None:
    if request.owner not in (None, caller.id):
        raise RemitError("forbidden", "providers are listed and set by their user alone")


def _shape(name: str, account: keys.Account | None, allowed: list[str] | None) -> ProviderReply:
    return {
        "provider": name,
        "allowed": None if allowed is None else name in allowed,
        "has_key": account is not None,
        "uses": list(account.uses if account else ()),
        "possible_uses": list(USES[name]),
    }
