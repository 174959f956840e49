"""Missions and events as the API shows them. Sealed parts are opened for each query, and never stored."""

from datetime import UTC, datetime, timedelta
from typing import Any, cast

from msgspec import Struct, to_builtins

from ..api.common import ErrorReply, MissionState
from ..api.mission_replies import (
    ArtifactReply,
    DoubleWriteReply,
    ForkOriginReply,
    LeftOutReply,
    Mission,
    OutageReply,
    ProposalReply,
    QuestionReply,
    ResultReply,
    TaskReply,
)
from ..base.errors import DamagedError, RemitError
from ..base.json import Json
from ..broker.deployment import Deployment
from ..events.content import Citation, TaskResult
from ..events.crypto import commit as commits
from ..events.crypto.commit import Envelope
from ..events.crypto.sealing import Key
from ..events.ids import ROOT, Actor, parent_of
from ..events.types import (
    CallFinished,
    Event,
    GuardrailRuled,
    ModelFailed,
    QuestionAsked,
    ResultArrivedLate,
    TaskForked,
    TaskStarted,
    name_of,
)
from ..events.values import FINAL_STATES, MILLIONTHS
from ..events.writes_in_doubt import with_late_results
from .audit.provenance import double_write
from .queries import FoundMission
from .shown_proposals import ShownProposal, ShownProposals
from .summary import Fault, Pointer, ProposalSummary, QuestionSummary, TaskSummary, tool_of

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Opened(Struct, frozen=True):
    """A commit with its events. Their content is blank unless it is `readable`, and `fault` names any damage."""

    envelope: Envelope
    actor: Actor
    events: tuple[Event, ...]
    readable: bool
    fault: Fault | None = None


class Opener:
    """Opens commits for one query, asking for each mission's key once."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._keys: dict[tuple[str, str], Key | None] = {}

    async def open(self, data: bytes) -> Opened:
        envelope = commits.from_bytes(data).envelope
        try:
            if (mission := (envelope.user, envelope.mission)) not in self._keys:
                self._keys[mission] = await self._deployment.keys.for_mission(*mission)
            key = self._keys[mission]
            return Opened(envelope, *await self._deployment.journal.open(envelope, key), readable=key is not None)
        except RemitError as error:
            if error.code not in ("damaged", "newer_format"):
                raise
            if error.code == "damaged" and not isinstance(error, DamagedError):
                error = DamagedError(envelope.task, envelope.position, error.message)
            return Opened(
                envelope, *commits.join(envelope, None), readable=False, fault=Fault(error.code, error.message)
            )


def timestamp(clock: int) -> str:
    return (_EPOCH + clock * _MICROSECOND).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def clock_of(time: datetime | None) -> int | None:
    """A time without a zone is UTC."""
    return None if time is None else (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // _MICROSECOND


def event(opened: Opened, index: int) -> Json:
    """One event of a commit as an `EventReply`, but for the `cursor` that a page adds."""
    envelope, found = opened.envelope, opened.events[index]
    fields = _fields(found)
    shape = {
        "time": timestamp(envelope.clock),
        "user": envelope.user,
        "mission": envelope.mission,
        "task": envelope.task,
        "position": envelope.position,
        "type": name_of(found),
        "actor": {"kind": opened.actor.kind, "id": opened.actor.id, "name": opened.actor.name},
        "agent": envelope.agent,
        "hop": envelope.hop,
        "trace_id": envelope.trace[3:35],
    }
    content = fields.pop("content", {})
    if content.pop("private", None):
        content["request"] = ""  # With the digest, a reader could test guesses at the private context.
    for name, value in fields.items():
        # Such as the agent that a task delegates to, which is not the agent that acts.
        clashes = name in shape and not isinstance(found, TaskStarted)
        shape[f"target_{name}" if clashes else name] = value
    if fields.get("expires"):
        shape["expires"] = timestamp(fields["expires"])
    if tool := tool_of(found):
        shape["tool"] = tool
    if isinstance(found, ResultArrivedLate) and found.despite:
        shape["message"] = _double_write(found)
    if opened.fault:
        shape["unreadable"] = opened.fault.message
    return shape | {"content": content if opened.readable else None}


def _double_write(late: ResultArrivedLate) -> str:
    call = f"{late.tool} (call {late.call})"
    if late.despite == "run_again":
        return f"Double write: {call} was run again, and the earlier attempt took effect too."
    return f"Possible double write: {call} took effect after the answer 'not done'. Check whether it was repeated."


def _fields(value: Struct) -> Json:
    fields = {name: plain(getattr(value, name)) for name in value.__struct_fields__}
    if fields.get("cost") is not None:
        fields["cost"] /= MILLIONTHS
    return fields


def plain(value: Any) -> Any:
    """As JSON, with the defaults that the stored format leaves out, and costs in whole units of the currency."""
    if isinstance(value, Struct):
        return _fields(value)
    return [plain(item) for item in value] if isinstance(value, tuple) else to_builtins(value)


async def mission(opener: Opener, found: FoundMission, kept: ShownProposals | None = None) -> Mission:
    """The mission for no caller in particular: nothing in it is `yours` yet."""
    opened = {number: await opener.open(data) for number, data in found.commits.items()}
    shown = dict(found.unchanged)
    shaped = _MissionBuilder(found, opened, shown).shape()
    if kept and len(shown) > len(found.unchanged):
        await kept.keep((found.summary.user, found.summary.id), shown)
    return shaped


class _MissionBuilder:
    def __init__(self, found: FoundMission, opened: dict[int, Opened], shown: dict[str, ShownProposal]) -> None:
        """`shown` has the proposals that are open already, and gains the others."""
        summary = self._summary = found.summary
        self._shown, self._decided = shown, found.decided
        self._opened = opened
        self._faults = {commit.envelope.task: commit.fault for commit in opened.values() if commit.fault}
        self._faults |= summary.faults
        self._damage = next((fault for fault in self._faults.values() if fault.code == "damaged"), None)
        self._state = "failed" if self._damage else summary.state

    def shape(self) -> Mission:
        summary = self._summary
        tasks = sorted(summary.tasks.items(), key=lambda item: [int(n) for n in item[0].split("-")[1:]])
        root = summary.tasks.get(ROOT)
        assignment = self._content(root.started_at) if root else None
        own_error = self._error(root) if root else None
        fault = self._damage or (None if own_error else next(iter(self._faults.values()), None))
        mission: Mission = {
            "id": summary.id,
            "agent": summary.agent,
            "user": summary.user,
            "state": cast(MissionState, self._state),  # A query finds no mission that has none.
            "title": assignment.title if assignment else "",
            "objective": assignment.objective if assignment else "",
            "conversation": summary.conversation or None,
            "trace_id": summary.trace_id,
            "created": timestamp(summary.created),
            "updated": timestamp(max(summary.created, summary.updated)),
            "usage": {
                "tokens": summary.input_tokens + summary.output_tokens + summary.charged,
                "input_tokens": summary.input_tokens,
                "output_tokens": summary.output_tokens,
                "cost": summary.cost / MILLIONTHS,
            },
            "retries": root.retries if root else 0,
            "result": self._result(root) if root else None,
            "error": plain(fault) if fault else own_error,
            "left_out": [
                each for id, task in tasks for each in (*self._unread(id, task), *_left_out(summary.id, id, task))
            ],
            "tasks": [self._task(id, task) for id, task in tasks],
            "proposals": [each for id, task in tasks if task.proposals for each in self._proposals(id, task)],
            "questions": [
                self._question(task_id, task, id, q)
                for task_id, task in tasks
                if not self._is_over(task)
                for id, q in sorted(task.questions.items(), key=lambda item: item[1].at)
            ],
            "double_writes": [
                cast(DoubleWriteReply, double_write(event(self._opened[number], index)))
                for _, task in tasks
                for number, index in task.double_writes
            ],
        }
        if outages := [self._outage(id, task.outage) for id, task in tasks if task.outage and not self._is_over(task)]:
            mission["outages"] = outages
        if origin := self._origin(root):
            mission["forked_from"] = origin
        if summary.erased:
            mission["erased"] = {"by": summary.erased[0], "at": timestamp(summary.erased[1])}
        return mission

    def _unread(self, id: str, task: TaskSummary) -> list[LeftOutReply]:
        """The files that the task's model was not given, each once."""
        messages: list[str] = []
        for number, index in task.unread:
            match self._opened[number].events[index]:
                case ModelFailed(content=content):
                    messages.append(content.text)
                case CallFinished(content=content) if content.unread:
                    messages.append(f"{task.agent} could not read {content.unread}")
                case TaskForked(content=past):
                    causes = (call.result.unread for step in past.steps for call in step.calls)
                    messages += [f"{task.agent} could not read {cause}" for cause in causes if cause]
                case _:
                    pass
        return [{"task": id, "kind": "files", "message": each} for each in dict.fromkeys(messages) if each]

    def _outage(self, task: str, at: Pointer) -> OutageReply:
        failed = cast(ModelFailed, self._opened[at[0]].events[at[1]])
        message = failed.content.text or "the model gave no reply"
        return {"task": task, "code": failed.error, "message": message, "next_try": timestamp(failed.retry_at)}

    def _is_later(self, kind: str, clock: int) -> bool:
        """Whether it came up after another of its kind had closed, so that a decision may be meant for that one."""
        closed = self._summary.first_closed.get(kind)
        return closed is not None and closed <= clock

    def _origin(self, root: TaskSummary | None) -> ForkOriginReply | None:
        for found in self._opened[root.started_at[0]].events if root else ():
            if isinstance(found, TaskForked):
                return {"id": found.origin, "task": found.origin_task, "step": found.step}
        return None

    def _content(self, at: Pointer) -> Any:
        return self._opened[at[0]].events[at[1]].content  # pyright: ignore[reportAttributeAccessIssue]

    def _is_over(self, task: TaskSummary) -> bool:
        return bool(task.end) or self._state in FINAL_STATES

    def _result(self, root: TaskSummary) -> ResultReply | None:
        if root.ended_at is None or not self._opened[root.ended_at[0]].readable:
            return None
        result: TaskResult = self._content(root.ended_at)
        if root.end != "completed" and not (result.text or result.artifacts):
            return None
        artifacts: list[ArtifactReply] = [
            {"name": file.name, "media_type": file.media_type, "size": file.size} for file in result.artifacts
        ]
        return {
            "text": result.text,
            "data": result.data,
            "artifacts": artifacts,
            "truncated": result.truncated,
            "partial": root.end != "completed",
            "citations": [plain(each) | {"verified": _is_verified(each)} for each in result.citations],
        }

    def _error(self, task: TaskSummary) -> ErrorReply | None:
        return (
            {"code": task.error, "message": with_late_results(self._content(task.ended_at).error, task.late)}
            if task.error and task.ended_at
            else None
        )

    def _task(self, id: str, task: TaskSummary) -> TaskReply:
        fault = self._faults.get(id)
        return {
            "id": id,
            "agent": task.agent,
            "parent": parent_of(id),
            "hop": len(task.above),
            "state": "failed" if fault and fault.code == "damaged" else task.state,
            "objective": self._content(task.started_at).objective,
            "steps": task.steps,
            "error": plain(fault) if fault else self._error(task),
        }

    def _proposals(self, task_id: str, task: TaskSummary) -> list[ProposalReply]:
        """A mission may have hundreds, and each decision's reply lists them all. So this loop calls little."""
        closed, is_over = self._summary.first_closed.get("proposal"), self._is_over(task)
        replies: list[ProposalReply] = []
        for _, id, proposal in sorted([(each.at, id, each) for id, each in task.proposals.items()]):
            if known := self._shown.get(id):
                reply, clock = known.reply.copy(), known.clock
            else:
                reply, clock = self._newly_shown(task_id, task, id, proposal)
            reply["later"] = closed is not None and closed <= clock
            if is_over and proposal.state == "pending":
                reply["state"] = "voided"
            replies.append(reply)
        return replies

    def _newly_shown(
        self, task_id: str, task: TaskSummary, id: str, proposal: ProposalSummary
    ) -> tuple[ProposalReply, int]:
        opened = [self._opened[proposal.decided_at[0]]] if proposal.decided_at else []
        if pending := self._decided.get(id):
            reply, clock = pending.reply.copy(), pending.clock
        else:
            opened.append(proposed := self._opened[proposal.at[0]])
            reply, clock = self._as_proposed(task_id, task, id, proposal), proposed.envelope.clock
            if not proposed.readable:
                reply["sealed"] = True
        reply["state"] = proposal.state
        if proposal.decided_at and proposal.state in ("approved", "rejected"):
            by, edited = opened[0].actor, self._content(proposal.decided_at).arguments
            at = timestamp(opened[0].envelope.clock)
            reply["decision"] = {"by": {"kind": by.kind, "id": by.id, "name": by.name}, "at": at}
            if proposal.state == "approved" and edited not in (None, reply["arguments"]):
                reply["decision"]["proposed"], reply["arguments"] = reply["arguments"], edited
        if all(each.readable for each in opened) and (known := ShownProposal.of(proposal, reply.copy(), clock)):
            self._shown[id] = known
        return reply, clock

    def _as_proposed(self, task_id: str, task: TaskSummary, id: str, proposal: ProposalSummary) -> ProposalReply:
        proposed = self._content(proposal.at)
        return {
            "id": id,
            "task": task_id,
            "agent": task.agent,
            "chain": _chain(task),
            "tool": proposal.tool,
            "arguments": proposed.arguments,
            "rationale": proposed.rationale,
            "reason": proposed.reason,
            "approvers": plain(proposal.approvers),
            "state": proposal.state,
            "expires": timestamp(proposal.expires) if proposal.expires else None,
            "asked": timestamp(self._opened[proposal.at[0]].envelope.clock),
            "later": False,
            "yours": False,
        }

    def _question(self, task_id: str, task: TaskSummary, id: str, question: QuestionSummary) -> QuestionReply:
        content, asked = self._content(question.at), self._opened[question.at[0]].events[question.at[1]]
        reply: QuestionReply = {
            "id": id,
            "task": task_id,
            "agent": task.agent,
            "chain": _chain(task),
            "kind": question.kind,
            "text": content.reason if question.kind == "guardrail" else content.text,
            "choices": list(asked.content.choices) if isinstance(asked, QuestionAsked) else [],
            "asked": timestamp(self._opened[question.at[0]].envelope.clock),
            "later": self._is_later("question", self._opened[question.at[0]].envelope.clock),
            "approvers": None if question.kind == "budget" else plain(question.approvers),
            "yours": False,
        }
        if not self._opened[question.at[0]].readable:
            reply["sealed"] = True
        if isinstance(asked, GuardrailRuled):
            reply["phase"], reply["call"] = asked.phase, asked.call or None
        return reply


def _is_verified(citation: Citation) -> bool:
    return citation.retrieved and not (citation.unverified or citation.snippet)


def _left_out(mission: str, id: str, task: TaskSummary) -> list[LeftOutReply]:
    """What the task's model was not sent."""
    count = len(task.shortened)
    named = ", ".join(task.shortened[-3:]) + f" and {count - 3} more" * (count > 3)
    turns = f"{count} earlier turns (missions {named})" if count > 1 else f"an earlier turn (mission {named})"
    steps = f"first {task.first_step - 1} steps" if task.first_step > 2 else "first step"
    unseen = "what led to the handoff" if task.left_out == mission else f"mission {task.left_out} or any turn before it"
    lacking = f"For lack of room, {task.agent}"
    found = {
        "turns": task.left_out and f"{lacking} did not see {unseen}.",
        "parts_of_turns": count and f"{lacking} saw only a part of {turns}.",
        "withheld": task.withheld and f"A guardrail kept a part of the conversation from {task.agent}.",
        "steps": task.first_step > 1 and f"{lacking} went on without its {steps}.",
        "parts_of_results": task.results_cut and f"{lacking} saw only a part of a tool's result.",
        "attachments": task.attachments_cut and f"{lacking} went on without the images and PDFs that it was shown.",
    }
    return [{"task": id, "kind": kind, "message": message} for kind, message in found.items() if message]


def _chain(task: TaskSummary) -> list[str]:
    return [*(agent.partition("@")[0] for agent in task.above), task.agent]
