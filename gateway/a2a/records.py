"""Who is calling whom, and what A2A needs to remember beside a mission's journal."""

import hashlib
from dataclasses import dataclass

from ...events.definition import Card
from ...events.ids import TaskId, is_id
from ...events.values import Value
from ..verbs.caller import Caller


@dataclass(frozen=True)
class A2aCall:
    """One A2A request: who is calling which agent."""

    caller: Caller
    agent: Card
    base: str
    """The HTTP port's URL."""

    def task(self, id: str) -> TaskId:
        return TaskId(self.caller.id, id)


class FirstMessage(Value, tag="opening"):
    """The first message's ids, as the client wrote them."""

    message: str
    context: str
    fingerprint: str = ""
    """Of its parts, to tell a repeat from another message under the same id."""


class AnsweringMessage(Value, tag="reply"):
    """The question that a message answered. It is stored so that a repeat cannot answer the next question."""

    question: str


class Webhook(Value, tag="webhook"):
    """A client's push notification config for one task, as it is stored."""

    id: str
    url: str
    token: str
    scheme: str
    credentials: str
    legacy: bool
    """It was set by a 0.3 client, which expects that form."""
    serial: str
    """New each time it is set, which ends the deliveries for what it replaces."""


class WebhookWatch(Value):
    """The queue's message for one webhook, which has a `serve` watch its task."""

    v: int
    task: TaskId
    name: str
    serial: str


class Pushed(Value, tag="pushed"):
    """Which status of its task a webhook was last sent, and how often the next has failed."""

    serial: str
    status: str = ""
    """The last that was delivered or given up on."""
    failing: str = ""
    failures: int = 0


def digest(*texts: str) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:32]


def conversation_of(context: str) -> str:
    """The conversation's id for an A2A context. An id is stored in the clear, while a context may be any text."""
    return context if is_id(context) else digest(context)
