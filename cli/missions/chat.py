"""`remit chat`: a conversation in the terminal, in which each line is a mission."""

import asyncio
import secrets
import select
import signal
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

import click
from rich.text import Text

from ...api.mission_replies import Mission
from ...base.errors import RemitError
from ...base.json import Json
from ...client.over_nats import NatsClient
from ...events.ids import is_id
from ...events.values import FINAL_STATES
from ..inputs import gather_inputs, gather_private
from ..invocation import INTERRUPTED, Invocation
from ..options import client_command, private_option
from ..runtime.session import with_client
from ..terminal import output, prompts
from ..terminal.sanitize import as_json
from .follower import MissionFollower, is_interactive
from .run import display_for, print_answer, report

T = TypeVar("T")
_LONGEST_LINE = 2**20
_LONGEST_TYPED = 4080
"""In bytes. Linux drops what is typed after 4,095, and spaces at the ends of the line are gone by now."""
_MAX_LINE_BYTES = 2**20
_POLL_SECONDS = 0.05
_UNFINISHED = ("submitted", "working", "input_required")


@click.command()
@click.argument("agent")
@click.option("--conversation", metavar="ID", help="The conversation to go on with, or a name for a new one.")
@private_option
@click.option("--file", "files", metavar="[NAME=]PATH", multiple=True, help="A file to send with the first line.")
@client_command
def chat(
    invocation: Invocation, agent: str, conversation: str | None, private: tuple[str, ...], files: tuple[str, ...]
) -> int:
    """Talk to an agent, which remembers the earlier turns.

    Each line is a mission. Ctrl-C cancels the running turn, and Ctrl-D leaves. Piped lines are sent one by one,
    until a turn does not complete. Starts what it needs if nothing is up.
    """
    return Chat(invocation, agent.strip(), conversation, gather_private(private), gather_inputs((), files)).run()


class _CtrlCError(Exception):
    pass


class Chat:
    """One run of `remit chat`: reads lines, and follows the mission that each one starts."""

    def __init__(
        self, invocation: Invocation, agent: str, conversation: str | None, private: Json | None, files: Json | None
    ) -> None:
        self._private = {} if private is None else {"private": private}
        self._invocation, self._agent, self._is_new = invocation, agent, conversation is None
        self._conversation = secrets.token_hex(5) if conversation is None else conversation.strip()
        if not is_id(self._conversation):
            raise RemitError("bad_request", "--conversation takes a short name of A-Z, a-z, 0-9, _ and -")
        self._is_typed, self._files = is_interactive(), files
        self._turns: dict[str, Json | None] = {}
        """Those not seen to their end, with what to submit. They outlast a neighbour's broker."""
        self._is_greeted = self._has_turns = False

    def run(self) -> int:
        try:
            return with_client(self._invocation, self._talk, runs=(self._agent,))
        finally:
            if self._has_turns and not self._invocation.json:
                command = self._invocation.command("chat", self._agent, "--conversation", self._conversation)
                output.say("Go on with this conversation:\n  ", output.line(command, "bold"), stderr=True)

    async def _talk(self, client: NatsClient) -> int:
        if not self._is_greeted:
            await self._greet(client)
        while True:
            for id, request in list(self._turns.items()):
                self._has_turns = True
                mission = await self._turn(client, id, request)
                del self._turns[id]
                if mission["state"] not in (FINAL_STATES if self._is_typed else ("completed",)):
                    return 1
            try:
                if line := await _until_ctrl_c(self._read()):
                    request = {"agent": self._agent, "objective": line, "conversation": self._conversation}
                    self._turns[secrets.token_hex(5)] = request | self._private | {"inputs": self._files}
                    self._files = None
            except EOFError:
                return 0
            except _CtrlCError:
                if not self._is_typed:
                    return INTERRUPTED
                _note("Ctrl-D leaves.")

    async def _greet(self, client: NatsClient) -> None:
        """Look up the agent, and pick up the conversation's open missions, since a new one would wait for them."""
        self._agent = (await client.agents(name=self._agent))["agents"][0]["name"]
        unfinished = [
            (mission["created"], mission["id"])
            for state in (() if self._is_new else _UNFINISHED)
            async for page in client.list.pages(None, agent=self._agent, state=state)
            for mission in page["missions"]
            if mission["conversation"] == self._conversation
        ]
        self._turns = {id: None for _, id in sorted(unfinished)}
        self._is_greeted = True
        if self._is_typed:
            _note(f"Conversation {self._conversation} with {self._agent}. Ctrl-C cancels a turn, Ctrl-D leaves.")
        if self._turns:
            _note(f"First, what was left unfinished: {', '.join(self._turns)}")

    async def _turn(self, client: NatsClient, id: str, request: Json | None) -> Mission:
        asks = self._is_typed and not self._invocation.json
        display = display_for(self._invocation, is_brief=True)
        follower = MissionFollower(client, id, display, on_ctrl_c="cancels")
        try:
            mission = await follower.open(request)
            try:
                await _until_ctrl_c(follower.follow(mission, asks=asks, waits=False))
            except _CtrlCError:
                await follower.cancel()
                if not self._is_typed:
                    raise asyncio.CancelledError from None
        finally:
            display.close()
        mission = display.mission or mission
        if self._invocation.json:
            print(as_json(mission), flush=True)
        elif mission["state"] == "canceled":
            _note("Canceled.")
        elif mission["state"] == "completed":
            print_answer(self._invocation, mission)
        else:
            report(self._invocation, mission, client, is_shown=asks)
        if self._is_typed:
            print(file=sys.stderr)
        return mission

    async def _read(self) -> str:
        """Read the user's next line. Raises EOFError when the input ends."""
        if self._is_typed:
            typed = await prompts.read_line(Text("> ", "bold cyan"))
            if len(typed.encode()) < _LONGEST_TYPED:
                return typed
            _note("Not sent: a terminal cuts a line as long as that. Send it by pipe, or with `remit run`.")
            return ""
        if sys.stdin is None:
            raise EOFError
        line = bytearray()
        # A byte at a time, so that the lines after a failed turn stay in the pipe. The loop cannot watch a file.
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as source:  # noqa: ASYNC230
            while not line.endswith(b"\n"):
                if not select.select([source], [], [], 0)[0]:
                    await asyncio.sleep(_POLL_SECONDS)
                elif byte := source.read(1):
                    line += byte
                    if len(line) > _MAX_LINE_BYTES:
                        raise RemitError("too_large", "a line of input is longer than the limit of 1 MiB")
                elif line:
                    break
                else:
                    raise EOFError
                if len(line) > _LONGEST_LINE:
                    raise RemitError("too_large", f"a line of the input is longer than {_LONGEST_LINE:,} bytes")
        try:
            return line.decode("utf-8-sig").strip()
        except UnicodeError:
            raise RemitError("bad_request", "a line of the input is not UTF-8 text") from None


async def _until_ctrl_c(work: Coroutine[Any, Any, T]) -> T:
    """Await `work`. Meanwhile Ctrl-C stops only it, and raises _CtrlCError."""
    loop, task = asyncio.get_running_loop(), asyncio.create_task(work)

    def stop(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)  # A second one ends the command, even while a tool blocks the loop.
        loop.call_soon_threadsafe(task.cancel)

    usual = signal.signal(signal.SIGINT, stop)
    try:
        return await task
    except asyncio.CancelledError:
        if (own := asyncio.current_task()) and own.cancelling():
            raise
        raise _CtrlCError from None
    finally:
        if signal.getsignal(signal.SIGINT) is stop:
            signal.signal(signal.SIGINT, usual)


def _note(text: str) -> None:
    output.say(output.line(text, "dim"), stderr=True)
