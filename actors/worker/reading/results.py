"""Adds to a call's report what its model is to see of files, and how it can read on in a result that is cut."""

import structlog
from msgspec.structs import replace

from ....base.text import quoted
from ....events.reading import how_to_read_on, result_name
from ....events.values import PDF
from ....llm.media import MOST_ATTACHMENTS
from ....tools.base import Recorded
from ....tools.guardrail import Screening
from ....tools.output import ToolOutput
from ...decisions.context import Agent
from ...decisions.guardrails import check_of, rulings_of
from ...decisions.reading import may_read_on
from ...messaging.commands import ToolReported
from .reader import FileReader, ReadOutput
from .showing import Showing

log = structlog.get_logger()

_EXCERPT = "\n[Excerpt: the first "


async def with_reading(agent: Agent, recorded: Recorded, output: ToolOutput, report: ToolReported) -> ToolReported:
    """`output` is the tool's own, and `report` what guardrails and storing made of it."""
    result, reading = report.result, agent.definition.reading
    if reading is None or not (result.files or result.whole or report.tool == reading.spec.name):
        return report
    if isinstance(output, ReadOutput):
        return _of_read(agent, recorded, output, report)
    if report.tool == reading.spec.name and not recorded.task.steps:  # It raised.
        return replace(report, result=replace(result, unread=f"a file: {result.text}"))
    if result.whole and may_read_on(agent, report.tool, result.text):
        # A redaction that is yet to come would move every position.
        start = 0 if "before_model" in agent.phases else result.text.rfind(_EXCERPT)
        name = result_name(recorded.task.id, report.call)
        result = replace(result, text=result.text + how_to_read_on(reading.spec.name, name, start), reads_on=True)
    reader = agent.tools[reading.spec.name]
    assert isinstance(reader, FileReader)
    visual = [file for file in result.files if file.media_type == PDF or file.media_type.startswith("image/")]
    for file in (visual := visual[:MOST_ATTACHMENTS]):
        try:
            found = await reader.showing(recorded, file, len(visual))
        except Exception as error:  # The call has been made, and its result must not be lost over this.
            log.warning("a tool's file could not be opened", tool=report.tool, exc_info=error)
            found = Showing(obstacle="it could not be opened")
        note = f"[It is not attached: {found.obstacle}.]" if found.obstacle else found.note
        text = f"{result.text}\n{quoted(file.name)}: {note}" if note else result.text
        result = replace(result, text=text, shown=result.shown + found.shown)
    return replace(report, result=result)


def _of_read(agent: Agent, recorded: Recorded, output: ReadOutput, report: ToolReported) -> ToolReported:
    task, call, result = recorded.task, recorded.call, report.result
    check = check_of(task, "after_tool", task.steps, "", call)
    rulings = (*rulings_of(Screening("", output.verdicts), check, call.id, agent.definition.approvers), *report.rulings)
    if report.outcome == "blocked":
        return replace(report, result=replace(result, unread=f"a file: {result.text}"), rulings=rulings)
    is_redacted = any(each.verdict == "redact" for each in report.rulings)
    shown = tuple(each for each in output.shown if not (is_redacted and each.file.media_type == PDF))
    # The cause quotes the file's name, as the text did.
    unread = f"a file: {result.text}" if is_redacted and output.failed else output.unread
    outcome = "error" if output.failed else report.outcome
    return replace(report, outcome=outcome, result=replace(result, shown=shown, unread=unread), rulings=rulings)
