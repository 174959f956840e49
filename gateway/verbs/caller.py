"""One caller, and how much of each mission they get to see."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from typing import TYPE_CHECKING, Any

from ...base.errors import RemitError
from ...base.json import Json
from ...base.text import quoted
from ...base.zones import ZONE_HEADER, zone_of
from ...broker.deployment import Deployment
from ...events.ids import ROOT, TaskId, checked_id
from ...events.policy.rights import EVERYTHING, Approvers, Roster, User
from ...projections.views import Views
from . import parse_time, requests
from .paging import Document, Listing

if TYPE_CHECKING:
    from ...actors.mission_service import MissionService
    from ...actors.task_repository import TaskRepository

_SHOWN_TO_DECIDERS = ("id", "user", "agent", "state")


@dataclass(frozen=True)
class Caller:
    """All that a verb works with. The desk checks the right to each act; the right to read is checked here."""

    id: str
    user: User
    roster: Roster
    mission_service: "MissionService"
    tasks: "TaskRepository"
    views: Views
    deployment: Deployment
    client_zone: str = ""
    """That of the machine they type on, if their client says it."""

    @classmethod
    async def admit(
        cls, id: str, mission_service: "MissionService", tasks: "TaskRepository", views: Views, deployment: Deployment
    ) -> "Caller":
        roster = await deployment.directory.roster()
        return cls(id, roster.require(id), roster, mission_service, tasks, views, deployment)

    async def renewed(self) -> "Caller":
        """With their rights as they are now."""
        return await self.admit(self.id, self.mission_service, self.tasks, self.views, self.deployment)

    def typing_in(self, headers: Mapping[str, str]) -> "Caller":
        given = next((value for name, value in headers.items() if name.lower() == ZONE_HEADER.lower()), "")
        return replace(self, client_zone=given)

    @property
    def zone(self) -> tzinfo:
        """The one that their dates and times are read and shown in."""
        if self.user.time_zone or not self.client_zone:
            return zone_of(self.user.time_zone)
        with suppress(ValueError):  # A machine whose zone has no name gives its offset.
            return datetime.strptime(self.client_zone, "%z").tzinfo or UTC
        return zone_of(parse_time.read_zone(self.client_zone, ZONE_HEADER))

    def may_read(self, owner: str) -> bool:
        return self.roster.may_read(self.id, owner)

    def covered_by(self, people: tuple[str, ...]) -> set[str] | None:
        """The users that a list of people stands for, or None for all."""
        if EVERYTHING in people:
            return None
        roles = {entry for entry in people if entry.startswith("role:")}
        members = (self.roster.users or {}) if roles else {}
        return set(people) - roles | {id for id in members if self.roster.is_among(id, roles)}

    def audited(self, *named: str | None) -> set[str] | None:
        """The owners whose missions they may read, or None for all. Each name that is given narrows it."""
        if names := set(filter(None, named)):
            return {name for name in names if len(names) == 1 and self.may_read(name)}
        others = self.covered_by(self.user.audits)
        return None if others is None else others | {self.id}

    def target(self, request: requests.OnMission | requests.Log, task: str = ROOT) -> TaskId:
        return TaskId(request.owner or self.id, checked_id(request.id), task)

    def readable(self, request: requests.OnMission | requests.Log, task: str = ROOT) -> TaskId:
        id = self.target(request, task)
        if not self.may_read(id.user):
            raise no_mission(id)
        return id

    def view(self, mission: Json) -> Json:
        """Marks what is theirs to decide. One who may not read the mission gets little else."""
        owner = mission["user"]
        items = {
            key: [item | {"yours": self._decides(owner, item)} for item in mission[key]]
            for key in ("proposals", "questions")
        }
        if self.may_read(owner):
            return mission | items
        theirs = {key: [item for item in found if item["yours"]] for key, found in items.items()}
        return {key: mission[key] for key in _SHOWN_TO_DECIDERS} | theirs | {"restricted": True}

    def visible(self, mission: Json | None) -> Json | None:
        """None also for a mission that is none of their business."""
        seen = mission and self.view(mission)
        return None if seen and seen.get("restricted") and not (seen["proposals"] or seen["questions"]) else seen

    async def mission(self, id: TaskId) -> Json:
        return found(id, self.visible(await self.views.mission(id.user, id.mission)))

    async def acted_on(self, id: TaskId) -> Json:
        """The reply to an act that the desk allowed, even if nothing is left for them to decide."""
        return self.view(found(id, await self.views.mission(id.user, id.mission)))

    def _decides(self, owner: str, item: Json) -> bool:
        if (approvers := item["approvers"]) is None:
            return self.roster.may_fund(self.id, owner)
        return self.roster.may_approve(self.id, owner, Approvers(**approvers))


Verbs = dict[str, tuple[type[requests.Request], Callable[[Caller, Any], Awaitable[Json | Listing | Document]]]]
"""By name: what a verb takes, and what it does."""


def found(id: TaskId, mission: Json | None) -> Json:
    if mission is None:
        raise no_mission(id)
    return mission


def no_mission(id: TaskId) -> RemitError:
    return RemitError("not_found", f"there is no mission {quoted(id.mission)}")
