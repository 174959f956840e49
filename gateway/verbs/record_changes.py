"""What a proposal would change in a record. It is worked out when asked for, so `before` is the value of now."""

from typing import TypeVar

from ...api.mission_replies import FieldChangeReply, ProposalReply, RecordChangeReply
from ...base.errors import RemitError
from ...events.edits import DELETED
from ...events.ids import TaskId
from ...tools.records.overtaking import proposed_at, values_when_proposed
from ...tools.records.service import RecordService
from ...tools.records.tools import WRITES
from .caller import Caller
from .records import known_modules, may_see

ProposalT = TypeVar("ProposalT", bound=ProposalReply)

_HIDDEN = "only the record's owner is shown its present values"
_OVERTAKEN = (
    "overtaken: {} changed after this was proposed. Approving writes nothing; the agent is told, and can ask anew"
)


async def with_change(caller: Caller, owner: str, mission: str, proposal: ProposalT) -> ProposalT:
    """Add `change` to a pending proposal that would write a record."""
    if change := await _change(caller, owner, mission, proposal):
        proposal = proposal.copy()
        proposal["change"] = change
    return proposal


async def _change(caller: Caller, owner: str, mission: str, item: ProposalReply) -> RecordChangeReply | None:
    """What the proposal would change. Only the owner is shown `before`: approving is no right to read a record."""
    name, _, verb = item["tool"].rpartition("_")
    if verb not in WRITES or item["state"] != "pending" or item["arguments"] is None:
        return None
    if (module := (await known_modules(caller.deployment)).get(name)) is None or not await _is_of_module(
        caller, item, name
    ):
        return None
    after = module.shown(item["arguments"], caller.zone)
    fields: dict[str, FieldChangeReply]
    if verb == "create":
        fields = {field: {"before": None, "after": value} for field, value in after.items()}
        return {"record": name, "action": verb, "fields": fields}
    id = after.pop("id", "")
    fields = {field: {"after": value} for field, value in after.items()}
    change: RecordChangeReply = {"record": f"{name}/{id}", "action": verb, "fields": fields}
    is_shown = caller.id == owner and may_see(caller, name)
    service, task = RecordService(caller.deployment, owner, module, caller.zone), TaskId(owner, mission, item["task"])
    try:
        record = await service.load(id)
        before = module.shown(service.row(record).values, caller.zone)
        seen = values_when_proposed(
            record, task, await proposed_at(caller.deployment, task, item["id"]), module.defaults
        )
    except RemitError as error:
        return {**change, "note": error.message if is_shown else _HIDDEN}
    if names := service.overtaken(record, {DELETED: True} if verb == "delete" else after, seen):
        change["overtaken"], change["note"] = list(names), _OVERTAKEN.format(", ".join(names))
    if not is_shown:
        return {"note": _HIDDEN, **change}
    if verb == "delete":
        after = {field: None for field, value in before.items() if value not in (None, "", [])}
    fields = {field: {"before": before.get(field), "after": value} for field, value in after.items()}
    return {**change, "fields": fields, "title": next(iter(before.values()))}


async def _is_of_module(caller: Caller, proposal: ProposalReply, module: str) -> bool:
    """Whether the proposed tool is really the module's. A tool of the user's own may have such a name too."""
    directory = caller.deployment.directory
    if not ((card := await directory.card(proposal["agent"])) and card.version):
        return False
    tools = (await directory.definition(card.version)).tools
    return any((tool.spec.name, tool.group, tool.scopes) == (proposal["tool"], module, (module,)) for tool in tools)
