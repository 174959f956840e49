"""What must hold for a code agent of any framework. A test module subclasses `RefundAgent` and names its `file`.

The file, in `code_agents/`, has `agent` and `make_deps`, and calls `ledger.record` in each tool:

- its typed context has the `user`, and a list `seen`; its system text begins with "support"
- `look_up(order)` records ("look_up", order), and adds the order to `seen`
- `consult(question)` is a sub-agent whose system text begins with "expert", and whose `rules()` records ("rules",)
- `refund(order, amount)` records ("refund", order, amount, user, sorted(seen))
- it answers {"refunded": N}, through a tool with that parameter if it offers one, and else as text
"""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from support.answers import answer_open
from support.model_server import call, say
from support.team import FINAL, TOOLS_HEADER

TABLE = """
code = "agent_code.py:agent"
deps = "agent_code.py:make_deps"
tools = { look_up = "auto", consult = "auto", rules = "auto", refund = "propose" }
effects = { look_up = "read", rules = "read" }
subagents = ["consult"]
"""
LEDGER = f"""{TOOLS_HEADER}
_record = record

def record(*entry):
    _record(*entry)
    while (HERE / f"hold-{{entry[0]}}").exists():
        time.sleep(0.01)
"""
READS = [["look_up", "A"], ["look_up", "B"], ["rules"]]
REFUND = ["refund", "A", 25, "me", ["A", "B"]]
KILLS = ["model 1", "look_up", "model 2", "model 3", "rules", "model 4", "model 5", "waiting", "refund", "model 6"]


def forget_modules():
    """A worker in the test's process imports each test's files under the same names."""
    for name in ("agent_code", "ledger"):
        if module := sys.modules.pop(name, None):
            folder = str(Path(module.__file__).parent)
            sys.path[:] = [each for each in sys.path if each != folder]


def install(team, source, table, agents=None, **more):
    forget_modules()
    (team.folder / "ledger.py").write_text(LEDGER)
    (team.folder / "agent_code.py").write_text(source)
    team.configure({"support": table, **(agents or {})}, **more)


def _answer(request):
    for tool in request.get("tools", ()):
        if "refunded" in tool["function"]["parameters"].get("properties", ()):
            return call((tool["function"]["name"], {"refunded": 25}))
    return say(json.dumps({"refunded": 25}))


class RefundAgent:
    file = None
    table = TABLE
    scripts = {
        "support": [
            call(("look_up", {"order": "A"}), ("look_up", {"order": "B"})),
            call(("consult", {"question": "May I refund A?"})),
            call(("refund", {"order": "A", "amount": 40})),
            _answer,
        ],
        "expert": [call(("rules", {})), say("Yes.")],
    }

    def prepare(self, team, **more):
        install(team, (Path(__file__).parent / "code_agents" / self.file).read_text(), self.table, **more)
        team.scripts = dict(self.scripts)

    async def approve(self, team, id="m"):
        (proposal,) = (await team.waiting(id))["proposals"]
        assert (proposal["tool"], proposal["arguments"]) == ("refund", {"order": "A", "amount": 40})
        reply = await team.request("approve", id=id, proposal=proposal["id"], arguments={"order": "A", "amount": 25})
        assert "error" not in reply or not reply["error"], reply

    async def test_its_write_waits_and_runs_as_edited_and_its_tokens_stop_at_the_limit(self, team):
        self.prepare(team)
        await team.here()
        await team.submit("support")
        await team.waiting()
        assert sorted(team.ledger) == READS
        await self.approve(team)
        assert (await team.completed())["result"]["data"] == {"refunded": 25}
        assert sorted(team.ledger) == sorted([*READS, REFUND])
        assert len(team.model.requests) == 6 and not team.model.refused
        shown = json.loads(await team.document("step", id="m", step=6))
        sent = [each["content"] or "" for each in team.model.requests[-1]["messages"][1:]]
        assert [each["text"] for each in shown["prompt"]["messages"]] == sent

        team.scripts["support"] = lambda _: call(("look_up", {"order": "C"}), usage=(400, 50))
        await team.submit("support", id="poor", limits={"tokens": 3000})
        assert (await team.ended("poor"))["error"]["code"] == "budget_exhausted"
        assert 0 < (len(team.model.requests) - 6) * 450 <= 3000

    async def test_it_survives_a_kill(self, team):
        await self.killed(team, ["model 4"])

    @pytest.mark.long
    @pytest.mark.timeout(600)
    async def test_it_survives_a_kill_at_every_step(self, team):
        await self.killed(team, KILLS)

    async def killed(self, team, points):
        """One mission, whose worker gets SIGKILL at each of these points."""
        self.prepare(team, lease=0.5)
        left, answered, reached, respond = list(points), [], asyncio.Event(), team.model.respond

        async def stalling(request):
            if left[:1] == [f"model {len(answered) + 1}"]:
                reached.set()
                await asyncio.Event().wait()
            answered.append(request)
            return respond(request)

        team.model.respond = stalling
        for point in points:
            (team.folder / f"hold-{point}").touch()
        await team.here(worker=False)
        worker, is_approved = await team.worker(), False
        await team.submit("support")
        while (mission := await team.request("get", id="m"))["state"] not in FINAL:
            waits = mission["state"] == "input_required"
            point = left[0] if left else None
            if reached.is_set() or point in [each[0] for each in team.ledger] or (waits and point == "waiting"):
                await worker.kill()
                reached.clear()
                (team.folder / f"hold-{left.pop(0)}").unlink()
                worker = await team.worker()
            elif waits and not is_approved:
                is_approved = not await self.approve(team)
            elif mission["questions"]:
                assert mission["questions"][0]["kind"] == "outcome_unknown"
                await answer_open(team, "done")
            await asyncio.sleep(0.03)
        assert (await team.completed())["result"]["data"] == {"refunded": 25}
        assert not left and len(answered) == 6
        # Only a read that was cut off ran again, and the write never did.
        started = await team.events("call_started")
        assert len(await team.events("call_finished")) == 5
        assert all(each["attempt"] == 1 or each["tool"] in points for each in started)
        assert [each for each in team.ledger if each[0] == "refund"] == [REFUND]
        assert len(team.ledger) <= len(started)
