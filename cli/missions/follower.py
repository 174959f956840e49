"""Following a mission until it ends, or needs a person who is not there."""

import asyncio
import sys
from contextlib import suppress

from msgspec import json

from ...api.mission_replies import Mission
from ...base.errors import TRANSIENT, RemitError
from ...base.json import Json
from ...broker import subjects
from ...broker.connection.subscriptions import BrokerMessage, Subscription
from ...client.over_nats import NatsClient
from ...events.values import FINAL_STATES
from ..terminal import prompts, waiting
from ..terminal.displays import Display
from ..terminal.reasons import FailureReasons
from ..terminal.sanitize import as_json

_FRAME_SECONDS = 0.1
_POLL_SECONDS = 1
_UNCLAIMED_SECONDS = 3
_RECALLED_EVENTS = 2000
_LAST_WORDS_SECONDS = 5


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


class MissionFollower:
    """Keeps a display up to date with one mission, and asks the user for the decisions that are theirs."""

    def __init__(self, client: NatsClient, id: str, display: Display, *, on_ctrl_c: str = "decides later") -> None:
        self._client, self._id, self._display, self._on_ctrl_c = client, id, display, on_ctrl_c
        self._changed = asyncio.Event()
        self._recalled = asyncio.Event()
        self._announced: set[str] = set()
        self._reasons = FailureReasons(client, id)
        self._live: Subscription | None = None

    async def open(self, request: Json | None) -> Mission:
        """Submits `request`, if there is one, and returns the mission."""
        client = self._client
        self._live = await client.connection.receive(subjects.live(client.user, self._id, "*"), self._on_live)
        if request:
            self._recalled.set()
            mission = await client.submit(id=self._id, **request)
            # Only `get` has all that a person decides on: a held text, a change's before and after.
            return await self._get() if waiting.open_items(mission) else mission
        async for page in client.log.pages(_RECALLED_EVENTS, id=self._id):
            self._display.progress.recall(page["events"])
        self._recalled.set()
        return await self._get()

    async def follow(self, mission: Mission, *, asks: bool, waits: bool) -> None:
        """Follow the mission until it ends, or needs a person and neither `asks` nor `waits` is set.

        Afterwards the display holds the mission as it was last seen.
        """
        clock = asyncio.get_running_loop().time
        began = clock()
        self._display.update(mission)
        while mission["state"] not in FINAL_STATES:
            items = waiting.open_items(mission)
            if asks and (own := next((item for item in items if item["yours"]), None)):
                with suppress(EOFError):
                    await self._decide(own)
                    mission = await self._get()
                    continue
                return
            if items and not (waits or asks):
                break
            for item in items:
                self._announce(f"waiting for a decision on {item['id']} by {waiting.deciders(item, mission['user'])}")
            for note in waiting.outage_notes(mission):
                self._announce(note)
            if behind := self._display.progress.behind:
                began = clock()
                self._announce(f"waiting for mission {behind}, which comes before this one in the conversation")
            elif mission["state"] == "submitted" and clock() - began > _UNCLAIMED_SECONDS:
                self._announce(f"no worker has taken this up yet; is `remit worker` running for {mission['agent']}?")
            await self._until_changed()
            mission = await self._get()
        with suppress(RemitError, TimeoutError):
            if self._live:
                await asyncio.wait_for(self._live.drain(), _LAST_WORDS_SECONDS)

    async def cancel(self) -> None:
        """Cancel the mission, and return once it has ended, in whatever way."""
        await self._send("cancel", {})
        await self.follow(await self._get(), asks=False, waits=True)

    async def _decide(self, item: waiting.OpenItem) -> None:
        with self._display.paused():
            answer = asyncio.create_task(prompts.ask(item, self._on_ctrl_c))
            gone = asyncio.create_task(self._until_gone(item))
            try:
                await asyncio.wait([answer, gone], return_when=asyncio.FIRST_COMPLETED)
            finally:
                answer.cancel()
                gone.cancel()
                await asyncio.wait([answer, gone])
            if answer.cancelled():
                gone.result()
                self._display.notice(f"{item['id']} no longer waits for you")
            else:
                await self._send(*answer.result())
            await self._note_other_decider(item)
            print(file=sys.stderr)

    async def _note_other_decider(self, item: waiting.OpenItem) -> None:
        for each in (await self._get())["proposals"]:
            by = each["decision"]["by"]["id"] if "decision" in each else self._client.user
            if each["id"] == item["id"] and by != self._client.user:
                call = f"{each['tool']} {as_json(each['arguments'])}"
                self._display.notice(f"{by} {each['state']} {each['id']} before you: {call}")

    async def _send(self, verb: str, fields: Json) -> None:
        try:
            await self._client.request(verb, id=self._id, **fields)
        except RemitError as error:
            if error.code in (*TRANSIENT, "forbidden"):
                raise
            self._display.notice(error.message)

    async def _until_gone(self, item: waiting.OpenItem) -> None:
        """Wait until the item is no longer open: someone else may decide, or the proposal may expire."""
        while any(each["id"] == item["id"] for each in waiting.open_items(await self._get())):
            await self._until_changed()

    async def _get(self) -> Mission:
        """Fetch the mission. Once it is known, this waits out a restart of `serve` or of the broker."""
        while True:
            self._changed.clear()
            try:
                self._display.update(mission := await self._client.get(id=self._id))
            except RemitError as error:
                # A neighbour that has left is not waited for: the session starts what it took along.
                is_hopeless = self._client.broker == "neighbour's" or self._client.connection.is_closed
                if error.code not in TRANSIENT or is_hopeless or self._display.mission is None:
                    raise
                self._announce(f"{error.message} (still trying)")
                await self._until_changed()
            else:
                return mission

    async def _until_changed(self) -> None:
        for _ in range(round(_POLL_SECONDS / _FRAME_SECONDS)):
            self._display.refresh()
            await asyncio.sleep(_FRAME_SECONDS)
            if self._changed.is_set():
                return

    def _announce(self, text: str) -> None:
        if text not in self._announced:
            self._announced.add(text)
            self._display.notice(text)

    async def _on_live(self, message: BrokerMessage) -> None:
        await self._recalled.wait()
        kind = subjects.live_kind_in(message.subject)
        if kind == "text":
            self._display.progress.on_text(json.decode(message.data))
            return
        self._changed.set()
        if kind == "step":
            self._display.on_step(await self._reasons.added_to(json.decode(message.data)))
