"""The scripted model and its request log.

An objective is "<kind> <mission> <path>". The path lists the calls that led to the task: `/1.2` for the child that
the root's second call of step 1 made. A sub-agent of a code agent shares its task's steps, so its request and
its answer say how many steps the reader has not seen, as "+2 steps".
"""

import asyncio
import json
import re

from chaos.workload import ALL_KINDS
from support.model_server import ModelServer, Raw, call, delta, fail, say


class Model(ModelServer):
    def __init__(self, log):
        super().__init__(self._respond)
        self.trouble = None
        """`refuse`, `break_off` or `stall`, while that fault lasts."""
        self.log = log
        log.touch()
        self._number = 0

    async def _respond(self, request):
        self.requests.clear()
        self.heads.clear()
        self._number += 1
        kind, mission, path = request["messages"][1]["content"].split()[:3]
        own = 1 + sum(message["role"] == "assistant" for message in request["messages"])
        said = " ".join(message.get("content") or "" for message in request["messages"])
        step = own + sum(map(int, re.findall(r"\+(\d+) steps", said)))
        # The usage tells a step's replies apart in the journal's clear part.
        trouble, usage = self.trouble, (200 + self._number % 97, 5)
        with self.log.open("a") as log:
            entry = {"mission": mission, "path": path, "step": step, "trouble": trouble, "input_tokens": usage[0]}
            print(json.dumps(entry), file=log)
        if trouble == "refuse":
            return fail(503, "overloaded")
        if trouble == "break_off":
            start = f"data: {json.dumps(delta(content='I was about to'))}\n\n"
            return Raw(start.encode(), headers={"Content-Type": "text/event-stream"})
        await asyncio.sleep(0.02)
        while trouble and self.trouble == "stall":
            await asyncio.sleep(0.1)
        if step > len(steps := ALL_KINDS[kind].steps):
            return say("Done.", usage)
        if not steps[step - 1]:
            return say(f"Advised, +{own} steps.", usage)
        calls = [_filled(*each, kind, mission, path, f"{step}.{n}") for n, each in enumerate(steps[step - 1], 1)]
        return call(*calls, usage=usage)


def _filled(tool, arguments, kind, mission, path, id):
    if tool == "consult":
        arguments = {"request": f"{kind} {mission} {path} +{id.partition('.')[0]} steps"}
    if tool == "delegate":
        objective = f"{arguments['kind']} {mission} {path.rstrip('/')}/{id}"
        return tool, {"agent": arguments["agent"], "objective": objective, "context": "Needed."}
    return tool, arguments if tool == "ask" else arguments | {"call": id}
