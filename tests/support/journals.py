"""Journals written commit by commit, without a worker."""

from contextlib import asynccontextmanager

from remit.broker import subjects
from remit.broker.connection.address import ServerAddress
from remit.broker.connection.connect import connect
from remit.broker.deployment import open_deployment
from remit.broker.stores.journal import CommitOrigin, Head
from remit.events import types as e
from remit.events.content import Arguments, Assignment, CallResult, TaskResult
from remit.events.ids import Actor, TaskId
from remit.events.values import Limits, Reply, ToolCall, Usage

LIMITS = Limits(4, 50, 25, 200_000)
TRACE_ID = "ab" * 16
TRACE = f"00-{TRACE_ID}-{'cd' * 8}-01"
PERSON = Actor("user", "me", "Display Name")


@asynccontextmanager
async def deployed(server, home):
    connection = await connect(ServerAddress.from_url(server.url), name="test", forever=True)
    try:
        yield await open_deployment(connection, home)
    finally:
        await connection.close()


class Script:
    """Writes one task."""

    def __init__(self, deployment, mission, user="me", task="t1", agent="cashflow", chain=()):
        self.deployment, self.id, self.agent, self.chain = deployment, TaskId(user, mission, task), agent, chain
        self.heads = [Head()]
        self.step = 0
        shard = deployment.journal.shard_of(self.id)
        self.stream, self.subject = subjects.log_stream(shard), subjects.log(shard, self.id)

    async def key(self):
        return await self.deployment.keys.create_for_mission(self.id.user, self.id.mission)

    async def add(self, *events, actor=None):
        journal, head = self.deployment.journal, self.heads[-1]
        origin = CommitOrigin(
            actor or Actor("ai", f"{self.agent}@v1", self.agent), "", self.agent, len(self.chain), TRACE
        )
        self.heads.append(await journal.append(self.id, head, await self.key(), origin, journal.tick(head), events))
        return self

    def started(self, objective="Find overdue invoices"):
        return e.TaskStarted(self.agent, LIMITS, TRACE, chain=self.chain, content=Assignment(objective, "A title"))

    async def start(self, objective="Find overdue invoices"):
        return await self.add(self.started(objective), actor=PERSON)

    async def claim(self):
        return await self.add(e.TaskClaimed("w", 1, 1, "v1"), e.ModelRequested(1, 100))

    def replied(self, *tools):
        self.step += 1
        reply = Reply("Thinking aloud", tuple(ToolCall(f"c{n}", tool, "{}") for n, tool in enumerate(tools)))
        return e.ModelReplied(self.step, "m", "script", "stop", Usage(10, 5), tools, reply)

    async def call(self, tool="overdue", result="Two invoices"):
        await self.add(self.replied(tool), e.CallStarted(f"{self.step}.1", tool, "read", 1))
        finished = e.CallFinished(f"{self.step}.1", tool, "ok", 1, CallResult(result))
        return await self.add(finished, e.ModelRequested(self.step + 1, 100))

    async def propose(self, number=1, tool="send_reminder"):
        content = Arguments({"invoice": "INV-7"}, "It is late")
        replied = self.replied(tool)
        proposed = e.CallProposed(f"{self.step}.1", tool, f"{self.id.task}.p{number}", 2 * 10**15, content)
        return await self.add(replied, proposed, e.TaskReleased())

    async def delegate(self, agent="todo", number=1):
        task = f"{self.id.task}-{number}"
        replied, by = self.replied("delegate"), f"{self.agent}@v1"
        await self.add(replied, e.TaskDelegated(call=f"{self.step}.1", child=task, agent=agent, by=by, limits=LIMITS))
        child = Script(self.deployment, self.id.mission, self.id.user, task, agent, (*self.chain, by))
        return await (await child.add(child.started("Add a reminder"))).claim()

    async def end(self, state="completed", error="", **result):
        return await self.add(e.TaskEnded(state, error, TaskResult(**result)))

    async def complete(self, calls=1):
        await (await self.start()).claim()
        for _ in range(calls):
            await self.call()
        return await self.end(text="All done")

    async def stored(self, position):
        return (await self.deployment.streams.next(self.stream, self.subject, self.heads[position].sequence - 1)).data

    async def delete(self, position):
        await self.deployment.streams.manage(f"STREAM.MSG.DELETE.{self.stream}", {"seq": self.heads[position].sequence})

    async def replace(self, position, data):
        """Stores the task again, with other bytes at one position."""
        commits = [await self.stored(n) for n in range(1, len(self.heads))]
        commits[position - 1] = data
        await self.deployment.streams.manage(f"STREAM.PURGE.{self.stream}", {"filter": self.subject})
        for commit in commits:
            await self.deployment.streams.store(self.subject, commit)
