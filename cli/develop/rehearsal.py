"""What a test sees of a mission with scripted models, and how it decides and goes on."""

import asyncio
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...api.common import ROOT_TASK
from ...api.mission_replies import EventReply, Mission
from ...base.errors import RemitError
from ...base.json import Json, parse_json
from ...client.files import NamedContent, Sendable
from ...client.over_nats import NatsClient
from ...events.values import FINAL_STATES
from .scripted_team import Replies, Reply, ScriptedTeam, checked_user, scripts_of

Files = Iterable[Sendable] | Mapping[str, Sendable] | Sendable | None

_CONVERSATION = "test"
_TIMEOUT_SECONDS = 120


@dataclass
class RehearsedCall:
    """A tool call that a scripted model or an agent's code made, and what came of it."""

    agent: str
    tool: str
    arguments: Json
    outcome: str | None = None
    """None while it runs or waits."""
    result: str | None = None


@dataclass
class RehearsedPrompt:
    """What a scripted model was sent in one step."""

    agent: str
    system: str
    messages: list[Json]
    tools: list[str]

    @property
    def text(self) -> str:
        """The instructions, and each message with the arguments of its calls."""
        parts = [self.system]
        for message in self.messages:
            parts += [message["text"], *(call["arguments"] for call in message.get("calls", ()))]
        return "\n\n".join(filter(None, parts))

    def __contains__(self, text: str) -> bool:
        return text in self.text


class Rehearsal:
    """The mission that the `remit_agent` fixture returns, for a test to inspect and decide on.

    Each method returns once the mission has ended or needs a person again.
    """

    def __init__(
        self,
        team: ScriptedTeam,
        folder: Path,
        turn: int,
        objective: str,
        inputs: Any,
        files: Files,
        private: dict[str, Any] | None,
    ) -> None:
        self._team, self._folder, self._turn = team, folder, turn
        self._portal, self._client = team.portal, team.client
        self._id = _CONVERSATION if turn == 1 else f"{_CONVERSATION}-{turn}"
        self._is_followed = False
        given = {"objective": objective, "inputs": inputs, "files": _located(files, folder), "private": private}
        self._portal.call(
            lambda: self._client.request("submit", id=self._id, agent=team.agent, conversation=_CONVERSATION, **given)
        )
        self._settle()

    def __repr__(self) -> str:
        return f"<mission {self.state}: {self.error or self.question or self.result or self.calls[-1:]}>"

    @property
    def prompts(self) -> list[RehearsedPrompt]:
        """What the models of all agents were sent, for each step that got a reply."""
        return [self._portal.call(self._prompt_of, each) for each in self._events if each["type"] == "model_replied"]

    @property
    def files(self) -> dict[str, bytes]:
        """The artifacts of the answer, by name."""
        return {name: self._portal.call(self._read, name) for name in self._artifacts}

    def follow_up(
        self,
        objective: str,
        replies: Replies,
        *,
        delegates: Mapping[str, Sequence[Reply]] | None = None,
        inputs: Any = None,
        files: Files = None,
        private: dict[str, Any] | None = None,
    ) -> "Rehearsal":
        """Run the conversation's next mission, and return it. A list of replies is for the agent that spoke last."""
        if self._is_followed:
            raise AssertionError("this mission has a follow-up already; go on from the run that `follow_up` returned")
        if self.state not in FINAL_STATES:
            raise AssertionError(f"a follow-up would wait for {self!r}; approve, reject or answer first")
        self._team.rescript(scripts_of(self.agent, replies, delegates))
        following = Rehearsal(self._team, self._folder, self._turn + 1, objective, inputs, files, private)
        self._is_followed = True
        return following

    def approve(self, *, user: str | None = None) -> None:
        self._decide("approve", user, proposal=self._oldest("proposal"))

    def reject(self, feedback: str = "", *, user: str | None = None) -> None:
        self._decide("reject", user, proposal=self._oldest("proposal"), feedback=feedback)

    def answer(self, text: str, *, user: str | None = None) -> None:
        self._decide("answer", user, question=self._oldest("question"), text=text)

    def _oldest(self, kind: str) -> str:
        if not self._open[kind]:
            raise AssertionError(f"no {kind} is open in {self!r}")
        return self._open[kind][0]["id"]

    def _decide(self, verb: str, user: str | None, **fields: Any) -> None:
        decider = NatsClient(self._client.connection, checked_user(user or self._client.user), "own")
        self._portal.call(lambda: decider.request(verb, id=self._id, owner=self._client.user, **fields))
        self._settle()

    def _settle(self) -> None:
        mission, events = self._portal.call(_settled, self._client, self._id)
        pending = [each for each in mission["proposals"] if each["state"] == "pending"]
        self._open = {"proposal": pending, "question": mission["questions"]}
        self.state: str = mission["state"]
        self.result: str | None = mission["result"]["text"] if mission["result"] else None
        self.error: str | None = mission["error"]["message"] if mission["error"] else None
        self.question: str | None = mission["questions"][0]["text"] if mission["questions"] else None
        self.calls = _calls_in(events)
        self.data: Any = mission["result"]["data"] if mission["result"] else None
        self.agent = _speaker(mission, events)
        self._events = events
        self._artifacts = [each["name"] for each in mission["result"]["artifacts"]] if mission["result"] else []

    async def _prompt_of(self, reply: EventReply) -> RehearsedPrompt:
        sent = (await self._client.step(id=self._id, task=reply["task"], step=reply["step"]))["prompt"]
        tools = [each["name"] for each in sent.get("tools", ())]
        return RehearsedPrompt(reply["agent"], sent["system"], sent["messages"], tools)

    async def _read(self, name: str) -> bytes:
        return b"".join([part async for part in self._client.read_file(self._id, name)])


def _located(files: Files, folder: Path) -> Files:
    """Take relative paths from the test's folder, so that it does not matter where pytest was started."""

    def located(file: Sendable) -> Sendable:
        return folder / file if isinstance(file, str | os.PathLike) else file

    if isinstance(files, str | os.PathLike | NamedContent):
        return located(files)
    if isinstance(files, Mapping):
        return {name: located(file) for name, file in files.items()}
    return [located(file) for file in files or ()]


async def _settled(client: NatsClient, id: str) -> tuple[Mission, list[EventReply]]:
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            mission = await client.get(id=id, wait=10)
            while mission["state"] not in (*FINAL_STATES, "input_required", "auth_required"):
                mission = await client.get(id=id, wait=10)
    except TimeoutError:
        raise RemitError("timeout", f"the mission was still working after {_TIMEOUT_SECONDS} seconds") from None
    pages = client.log.pages(None, id=id)
    return mission, [event async for page in pages for event in page["events"]]


def _speaker(mission: Mission, events: list[EventReply]) -> str:
    """The agent at the end of the mission's handoffs."""
    task, agent = ROOT_TASK, mission["agent"]
    parents = {each["id"]: each["parent"] for each in mission["tasks"]}
    for event in events:
        if event.get("takes_over") and parents.get(event["task"]) == task:
            task, agent = event["task"], event["agent"]
    return agent


def _calls_in(events: list[EventReply]) -> list[RehearsedCall]:
    calls: dict[tuple[str, str], RehearsedCall] = {}
    # An agent's own code makes its calls itself, and need not make those of a reply.
    by_code = {each["task"] for each in events if each["type"] == "prompt_written" or each.get("by_code")}
    for event in events:
        content = event["content"] or {}
        if event["type"] == ("calls_planned" if event["task"] in by_code else "model_replied") and event["step"]:
            for number, asked in enumerate(content.get("calls", ()), 1):
                arguments = parse_json(asked["arguments"], "a scripted call")
                calls[event["task"], f"{event['step']}.{number}"] = RehearsedCall(
                    event["agent"], asked["name"], arguments
                )
        elif event["type"] == "call_finished" and (call := calls.get((event["task"], event["call"]))):
            call.outcome, call.result = event["outcome"], content.get("text", "")
    return list(calls.values())
