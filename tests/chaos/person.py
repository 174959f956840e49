"""Submits missions and decides what they ask. Nothing confirmed is sent again, so a stuck mission stays stuck."""

import asyncio
import contextlib
import json
import re
import time

import nats
from chaos.workload import ALL_KINDS
from support.team import FINAL

_PASSING = ("unavailable", "busy", "not_found")


class Person:
    def __init__(self, client, ledger, workers):
        self._client, self._ledger, self._workers = client, ledger, workers
        self.surprises = []
        """Replies that no fault excuses."""
        self.stale = 0
        """How often something that exists was not found, as it may be for some seconds after a partition."""

    async def see_through(self, id, name, random):
        kind = ALL_KINDS[name]
        await self._submit(id, name, kind)
        await self.see_to_end(id, name, kind, random)

    async def see_to_end(self, id, name, kind, random):
        self._ledger.note("accepted", mission=id, kind=name, ends=kind.ends, limits=kind.limits)
        if kind.cancels_within:
            await asyncio.sleep(random.uniform(0, kind.cancels_within))
            await self._cancel(id)
        handled = set()
        while True:
            mission = await self.request("get", id=id, wait=2)
            if mission["state"] in FINAL and all(task["state"] in FINAL for task in mission["tasks"]):
                self._ledger.note("saw_end", mission=id, state=mission["state"])
                return
            waiting = [*mission["questions"], *(each for each in mission["proposals"] if each["state"] == "pending")]
            if not (new := [item for item in waiting if item["id"] not in handled]):
                await asyncio.sleep(0.2)
            for item in new:
                handled.add(item["id"])
                await (self._answer(id, item, kind, random) if "kind" in item else self._decide(id, item, kind))

    async def _submit(self, id, name, kind):
        body = {"id": id, "objective": f"{name} {id} /", "limits": kind.limits}
        if not kind.published:
            await self.request("submit", agent=kind.agent, **body)
            return
        while True:  # A bare publish is not confirmed, so it counts once the mission shows.
            with contextlib.suppress(nats.errors.Error):
                await self._client.publish(f"remit.agent.{kind.agent}.mission.me", json.dumps(body).encode())
            if "id" in await self.request("get", "not_found", id=id, wait=2):
                return

    async def _decide(self, id, proposal, kind):
        if kind.person == "cancel":
            await self._cancel(id)
        elif kind.person != "ignore":
            self._ledger.note(kind.person, mission=id, task=proposal["task"], call=proposal["arguments"]["call"])
            await self.request(kind.person, "conflict", id=id, proposal=proposal["id"])

    async def _cancel(self, id):
        await self.request("cancel", id=id)

    async def _answer(self, id, question, kind, random):
        text = "resume" if question["kind"] == "parked" else "Yes."
        if question["kind"] == "outcome_unknown":
            call = re.search(r'"call": ?"(.*?)"', question["text"])[1]
            happened = await self._took_effect(id, question["task"], call)
            text = "done" if happened else "run again" if kind.redoes else random.choice(["not done", "run again"])
        await self.request("answer", "conflict", id=id, question=question["id"], text=text)

    async def _took_effect(self, *write):
        """To say no truthfully, one must outwait a process inside the tool, or a worker frozen just before it."""
        suspects = self._workers
        while True:
            suspects = [each for each in suspects if each.frozen or time.monotonic() < each.thawed_at + 1]
            entries = [e for e in self._ledger.entries() if (e["mission"], e.get("task"), e.get("call")) == write]
            if any(entry["what"] == "wrote" for entry in entries):
                return True
            alive = {process.pid for each in self._workers for process in each.tool_processes()}
            if not suspects and not any(entry["what"] == "began" and entry["pid"] in alive for entry in entries):
                return False
            await asyncio.sleep(0.2)

    async def request(self, verb, *expected, **body):
        while True:
            with contextlib.suppress(nats.errors.Error):
                message = await self._client.request(f"remit.api.me.{verb}", json.dumps(body).encode(), timeout=5)
                reply = json.loads(message.data)
                code = None if "id" in reply or "schedule" in reply else reply["error"]["code"]
                if code is None or code in expected:
                    return reply
                self.stale += code == "not_found"
                if code not in _PASSING:
                    self.surprises.append(f"{body['id']}: {verb} was answered with {reply['error']}")
            await asyncio.sleep(0.3)
