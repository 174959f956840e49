"""How an agent describes itself. For the protocol, each pair of a user and an agent is one instance of a service."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime

from ...base.json import Json
from ...broker import subjects
from ...events.definition import Card
from ...events.policy.rights import Rights, Roster

SERVICE = "agents"
HEARTBEAT_SECONDS = 30
_PROTOCOL = "0.3"


@dataclass(frozen=True)
class AgentInstance:
    """One agent, as one `serve` offers it to one user."""

    user: str
    card: Card
    process: str

    @property
    def id(self) -> str:
        return hashlib.sha256(f"{self.process} {self.user} {self.card.name}".encode()).hexdigest()[:22]

    def subject(self, verb: str) -> str:
        return subjects.synadia(verb, self.user, self.card.name)

    def heartbeat(self) -> Json:
        moment = {"ts": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", "interval_s": HEARTBEAT_SECONDS}
        return self._names() | {"instance_id": self.id} | moment

    def answer(self, question: str, *, release: str, max_payload: int, started: datetime, used: Json) -> Json:
        """The reply to the micro protocol's PING, INFO or STATS. `used` has the figures of its prompts."""
        reply = {"type": f"io.nats.micro.v1.{question.lower()}_response", "name": SERVICE, "id": self.id}
        reply |= {"version": release, "metadata": self._names()}
        prompt, status = (
            {"name": each, "subject": self.subject(each), "queue_group": SERVICE} for each in ("prompt", "status")
        )
        if question == "INFO":
            limits = {"max_payload": f"{max_payload // 1024}KB", "attachments_ok": "true"}
            endpoints = [prompt | {"metadata": limits}, status | {"metadata": {}}]
            return reply | {"description": self.card.description or self.card.name, "endpoints": endpoints}
        if question == "STATS":
            return reply | {"started": f"{started:%Y-%m-%dT%H:%M:%SZ}", "endpoints": [prompt | used]}
        return reply

    def _names(self) -> Json:
        return {"agent": "remit", "owner": self.user, "session": self.card.name, "protocol_version": _PROTOCOL}


def instances(cards: list[Card], roster: Roster, process: str, user: str | None = None) -> list[AgentInstance]:
    """The offered agents of one user, or of each listed user. Without a roster, that is `me`."""
    offered = [card for card in cards if card.synadia]
    users = [user] if user else ["me"] if roster.users is None else roster.users
    rights = [(id, Rights(id, roster.get(id), ())) for id in (users if offered else ())]
    return [AgentInstance(id, card, process) for id, held in rights for card in offered if held.has_agent(card.name)]
