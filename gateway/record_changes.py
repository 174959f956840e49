"""What a proposal would change in a record. It is worked out when asked for, so `before` is the value of now."""

from ..events.errors import RemitError
from ..events.values import Json
from ..tools.workspace.shelf import Shelf
from ..tools.workspace.tools import WRITES
from .access import Caller
from .records import known_modules, may_see


async def with_change(caller: Caller, owner: str, item: Json) -> Json:
    """Only the owner is shown `before`. The right to approve a call is no right to read a record."""
    name, _, verb = item.get("tool", "").rpartition("_")
    if verb not in WRITES or item["state"] != "pending" or item["arguments"] is None:
        return item
    if (module := (await known_modules(caller)).get(name)) is None or not await _is_of_module(caller, item, name):
        return item
    after = module.shown(item["arguments"], caller.zone)
    if verb == "create":
        fields = {field: {"before": None, "after": value} for field, value in after.items()}
        return item | {"change": {"record": name, "action": verb, "fields": fields}}
    id = after.pop("id", "")
    fields = {field: {"after": value} for field, value in after.items()}
    change: Json = {"record": f"{name}/{id}", "action": verb, "fields": fields}
    if caller.id != owner or not may_see(caller, name):
        return item | {"change": change | {"note": "only the record's owner is shown its present values"}}
    try:
        before = module.shown((await Shelf(caller.deployment, owner, module, caller.zone).get(id)).values, caller.zone)
    except RemitError as error:
        return item | {"change": change | {"note": error.message}}
    if verb == "delete":
        after = {field: None for field, value in before.items() if value not in (None, "", [])}
    fields = {field: {"before": before.get(field), "after": value} for field, value in after.items()}
    return item | {"change": change | {"fields": fields, "title": next(iter(before.values()))}}


async def _is_of_module(caller: Caller, proposal: Json, module: str) -> bool:
    """A tool of the user's own may have such a name too."""
    directory = caller.deployment.directory
    if not ((card := await directory.card(proposal["agent"])) and card.version):
        return False
    tools = (await directory.definition(card.version)).tools
    return any((tool.spec.name, tool.group, tool.scopes) == (proposal["tool"], module, (module,)) for tool in tools)
