"""One caller, and how much of each mission they get to see."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from typing import TYPE_CHECKING, cast

from ...api.common import MissionRequest
from ...api.mission_replies import Mission, ProposalReply, QuestionReply, RestrictedMission
from ...base.customers import all_customers
from ...base.errors import RemitError
from ...base.text import quoted
from ...base.zones import ZONE_HEADER, zone_of
from ...broker.deployment import Deployment
from ...broker.keys.keyring import use_a_device
from ...events.ids import ROOT, TaskId, checked_id
from ...events.policy.rights import EVERYTHING, Approvers, Roster, User
from ...projections.views import Views
from . import parse_time

if TYPE_CHECKING:
    from ...actors.mission_service import MissionService
    from ...actors.task_repository import TaskRepository


@dataclass(frozen=True)
class Caller:
    """The user who made a request, and all that a handler works with.

    The mission service checks the right to each command; the right to read is checked here.
    """

    id: str
    user: User
    roster: Roster
    mission_service: "MissionService"
    tasks: "TaskRepository"
    views: Views
    deployment: Deployment
    client_zone: str = ""
    """The time zone of the caller's machine, if their client sent it."""

    @classmethod
    async def admit(
        cls, id: str, mission_service: "MissionService", tasks: "TaskRepository", views: Views, deployment: Deployment
    ) -> "Caller":
        roster = await deployment.directory.roster()
        return cls(id, roster.require(id), roster, mission_service, tasks, views, deployment)

    async def renewed(self) -> "Caller":
        """The same caller, with their rights as they are now."""
        return await self.admit(self.id, self.mission_service, self.tasks, self.views, self.deployment)

    def typing_in(self, headers: Mapping[str, str]) -> "Caller":
        given = next((value for name, value in headers.items() if name.lower() == ZONE_HEADER.lower()), "")
        return replace(self, client_zone=given)

    @property
    def zone(self) -> tzinfo:
        """The time zone that their dates and times are read and shown in."""
        if self.user.time_zone or not self.client_zone:
            return zone_of(self.user.time_zone)
        with suppress(ValueError):  # A machine whose zone has no name gives its offset.
            return datetime.strptime(self.client_zone, "%z").tzinfo or UTC
        return zone_of(parse_time.read_zone(self.client_zone, ZONE_HEADER))

    async def require_key(self, owner: str | None = None) -> None:
        """Raise if the owner's data is here only sealed. A list would otherwise say that there is none."""
        if await self.deployment.keys.is_zero_knowledge(owner or self.id):
            raise use_a_device(owner or self.id)

    def may_read(self, owner: str) -> bool:
        return self.roster.may_read(self.id, owner)

    def covered_by(self, people: tuple[str, ...]) -> set[str] | None:
        """The users that a list of people stands for, with `all_customers` of services, or None for all."""
        if EVERYTHING in people:
            return None
        roles = {entry for entry in people if entry.startswith("role:")}
        members = self.roster.everyone if roles else {}
        named = set(people) - roles | {id for id in members if self.roster.is_among(id, roles)}
        return named | self.roster.customers_among(people) if people else named

    def audited(self, *named: str | None) -> set[str] | None:
        """The owners whose missions they may read, or None for all. Each name that is given narrows it."""
        if names := set(filter(None, named)):
            return {name for name in names if len(names) == 1 and self.may_read(name)}
        others = self.covered_by(self.user.audits)
        own = {self.id, all_customers(self.id)} if self.roster.has_customers(self.id) else {self.id}
        return None if others is None else others | own

    def target(self, request: MissionRequest, task: str = ROOT) -> TaskId:
        return TaskId(request.owner or self.id, checked_id(request.id), task)

    def readable(self, request: MissionRequest, task: str = ROOT) -> TaskId:
        id = self.target(request, task)
        if not self.may_read(id.user):
            raise no_mission(id)
        return id

    def view(self, mission: Mission) -> Mission:
        """Mark what is theirs to decide. If they may not read the mission, the result is a `RestrictedMission`."""
        owner = mission["user"]
        proposals: list[ProposalReply] = []
        approvers, yours = None, False
        for each in mission["proposals"]:
            if each["approvers"] != approvers:  # Most have the same as the one before.
                approvers, yours = each["approvers"], self._decides(owner, each)
            proposals.append({**each, "yours": yours})
        questions: list[QuestionReply] = [
            {**each, "yours": self._decides(owner, each)} for each in mission["questions"]
        ]
        if self.may_read(owner):
            return {**mission, "proposals": proposals, "questions": questions}
        restricted: RestrictedMission = {
            "id": mission["id"],
            "user": owner,
            "agent": mission["agent"],
            "state": mission["state"],
            "proposals": [each for each in proposals if each["yours"]],
            "questions": [each for each in questions if each["yours"]],
            "restricted": True,
        }
        return cast(Mission, restricted)

    def visible(self, mission: Mission | None) -> Mission | None:
        """Their view of the mission, or None if they may neither read it nor decide anything in it."""
        seen = mission and self.view(mission)
        return None if seen and "restricted" in seen and not (seen["proposals"] or seen["questions"]) else seen

    async def mission(self, id: TaskId) -> Mission:
        return found(id, self.visible(await self.views.mission(id.user, id.mission)))

    async def acted_on(self, id: TaskId) -> Mission:
        """The reply to a command that was allowed, even if nothing is left for them to decide."""
        return self.view(found(id, await self.views.mission(id.user, id.mission)))

    def _decides(self, owner: str, item: ProposalReply | QuestionReply) -> bool:
        if (approvers := item["approvers"]) is None:
            return self.roster.may_fund(self.id, owner)
        return self.roster.may_approve(self.id, owner, Approvers(tuple(approvers["who"]), approvers["owner"]))


def found(id: TaskId, mission: Mission | None) -> Mission:
    if mission is None:
        raise no_mission(id)
    return mission


def no_mission(id: TaskId) -> RemitError:
    return RemitError("not_found", f"there is no mission {quoted(id.mission)}")
