"""One mission with scripted models, on a broker of its own, for synchronous tests."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal
from msgspec.structs import force_setattr, replace

from ...api.mission_replies import EventReply, Mission
from ...base.errors import RemitError
from ...base.json import Json, parse_json
from ...base.text import quoted
from ...broker.home import Home
from ...client.over_nats import NatsClient
from ...config.agents import AgentSettings
from ...config.loading import load_settings
from ...config.mcp import DIRECT_AGENT
from ...config.settings import Settings
from ...config.users import cleaned
from ...events.ids import is_user
from ...events.values import FINAL_STATES
from ...llm.prices import may_be_listed
from ...llm.settings import ModelSettings, ScriptCall, ScriptReply
from ..runtime import startup

Reply = str | tuple[str, Json] | list[tuple[str, Json]]
"""An answer, a call, or several calls in one step."""

_MISSION = "test"
_TIMEOUT_SECONDS = 120


@dataclass
class RehearsedCall:
    """A tool call that a scripted model made, and what came of it."""

    agent: str
    tool: str
    arguments: Json
    outcome: str | None = None
    """None while it runs or waits."""
    result: str | None = None


class Rehearsal:
    """The mission that the `remit_agent` fixture returns, for a test to inspect and decide on.

    Each method returns once the mission has ended or needs a person again.
    """

    def __init__(self, portal: BlockingPortal, client: NatsClient) -> None:
        self._portal, self._client = portal, client
        self._settle()

    def __repr__(self) -> str:
        return f"<mission {self.state}: {self.error or self.question or self.result or self.calls[-1:]}>"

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
        decider = NatsClient(self._client.connection, _checked_user(user or self._client.user), "own")
        self._portal.call(lambda: decider.request(verb, id=_MISSION, owner=self._client.user, **fields))
        self._settle()

    def _settle(self) -> None:
        mission, events = self._portal.call(_settled, self._client)
        pending = [each for each in mission["proposals"] if each["state"] == "pending"]
        self._open = {"proposal": pending, "question": mission["questions"]}
        self.state: str = mission["state"]
        self.result: str | None = mission["result"]["text"] if mission["result"] else None
        self.error: str | None = mission["error"]["message"] if mission["error"] else None
        self.question: str | None = mission["questions"][0]["text"] if mission["questions"] else None
        self.calls = _calls_in(events)


@contextmanager
def start_scripted_mission(
    config: Path, home: Path, scripts: Mapping[str, Sequence[Reply]], user: str, mission: Json
) -> Iterator[Rehearsal]:
    """Start a broker, `serve` and a worker with scripted models, and submit the mission to them."""
    settings = load_settings(config.absolute())
    startup.check_agents(settings, [mission["agent"]])
    running = _running(_scripted(settings, scripts), Home(home), _checked_user(user))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(running) as client:
        portal.call(lambda: client.submit(id=_MISSION, **mission))
        yield Rehearsal(portal, client)


def _checked_user(user: str) -> str:
    """Refuse a malformed user name: it becomes part of a subject, and the broker would hang up."""
    if not is_user(user := user.strip()):
        raise ValueError(f"user {quoted(user)} is not 1 to 128 characters without spaces, '.', '*' or '>'")
    return user


def _scripted(settings: Settings, scripts: Mapping[str, Sequence[Reply]]) -> Settings:
    """Replace every model by a script, so that nothing is left that could reach a real model or a remote agent."""
    agents, models = dict[str, AgentSettings](), dict[str, ModelSettings]()
    named = (each for agent in settings.agents.values() for each in cleaned(agent.delegates) if ":" not in each)
    for name in {*settings.agents, *named} - {*scripts, DIRECT_AGENT}:
        # Its task fails at the first step. With no worker at all, it would wait for one.
        models[name] = ModelSettings("script", replies=(ScriptReply(),))
        force_setattr(models[name], "replies", ())
        agent = settings.agents.get(name, AgentSettings())
        agents[name] = AgentSettings(agent.description, model=name, skills=agent.skills)
    for name, replies in scripts.items():
        agent = settings.agents.get(name, AgentSettings())
        if isinstance(replies, str) or not (replies or agent.workflow):
            raise TypeError(f"the replies of {name} must be a list with one for each step")
        real = settings.models.get(agent.model)
        kept = ("max_output_tokens", "context_window", "input_price", "output_price", "cached_price")
        given = {key: getattr(real, key) for key in (*kept, "cache_write_price")} if real else {}
        if real and real.input_price is None and may_be_listed(real):  # So that a cost limit does not stop the test.
            given |= {"input_price": 0, "output_price": 0}
        steps = tuple(map(_step, replies or [""]))
        models[name] = ModelSettings("script", replies=steps, **given)
        agents[name] = replace(agent, model=name, remote=None)
        models = (dict.fromkeys(settings.models, models[name]) if agent.workflow else {}) | models  # Nodes name them.
    # Tools run in the test's own process, where `monkeypatch` reaches them.
    return replace(settings, agents=agents, models=models, worker=replace(settings.worker, tool_processes=0))


def _step(reply: Reply) -> ScriptReply:
    if isinstance(reply, str):
        return ScriptReply(reply)
    calls = reply if isinstance(reply, list) else [reply]
    if not all(isinstance(each, tuple) and len(each) == 2 and isinstance(each[1], dict) for each in calls):
        raise TypeError(f"a reply is text, a (tool, arguments) pair or a list of pairs, not {quoted(reply)}")
    return ScriptReply(calls=tuple(ScriptCall(*each) for each in calls))


@asynccontextmanager
async def _running(settings: Settings, home: Home, user: str) -> AsyncIterator[NatsClient]:
    async with AsyncExitStack() as stack:
        address, _ = await startup.start_broker(stack, home, Settings())
        runtime = await startup.start_runtime(stack, address, home, settings, "test")
        # Without the file's settings, so that no webhook is called.
        await startup.start_serve(stack, runtime, home, (startup.HTTP_HOST, 0), Settings())
        await startup.start_worker(stack, runtime, settings, ())
        yield NatsClient(runtime.connection, user, "own")


async def _settled(client: NatsClient) -> tuple[Mission, list[EventReply]]:
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            mission = await client.get(id=_MISSION, wait=10)
            while mission["state"] not in (*FINAL_STATES, "input_required", "auth_required"):
                mission = await client.get(id=_MISSION, wait=10)
    except TimeoutError:
        raise RemitError("timeout", f"the mission was still working after {_TIMEOUT_SECONDS} seconds") from None
    pages = client.log.pages(None, id=_MISSION)
    return mission, [event async for page in pages for event in page["events"]]


def _calls_in(events: list[EventReply]) -> list[RehearsedCall]:
    calls: dict[tuple[str, str], RehearsedCall] = {}
    for event in events:
        content = event["content"] or {}
        if event["type"] == "model_replied":
            for number, asked in enumerate(content.get("calls", ()), 1):
                arguments = parse_json(asked["arguments"], "a scripted call")
                calls[event["task"], f"{event['step']}.{number}"] = RehearsedCall(
                    event["agent"], asked["name"], arguments
                )
        elif event["type"] == "call_finished" and (call := calls.get((event["task"], event["call"]))):
            call.outcome, call.result = event["outcome"], content.get("text", "")
    return list(calls.values())
