"""Applies guardrails to the prompts and the answer that an agent's code wrote."""

import hashlib

from msgspec.structs import replace

from ...events.change import Change
from ...events.values import PDF
from ...events.written import PromptPart, WrittenPrompt
from ..decisions.context import DecisionContext
from ..decisions.guardrails import check_of, record, rulings_of
from ..decisions.outcomes import block_task
from ..decisions.prompt import PromptMemory


def screened_prompt(change: Change, context: DecisionContext, prompt: WrittenPrompt) -> WrittenPrompt:
    """Return a prompt as the guardrails leave it. They see each text once, when it is about to enter one.

    Earlier turns and the model's own replies have been screened already.
    """
    task, parts = change.task, list(prompt.parts)
    if "before_model" not in context.agent.phases:
        return prompt
    written = PromptMemory().written
    new = {
        at: message
        for at, part in enumerate(parts)
        if not part.source.startswith(("history", "reply")) and (message := written.message(task, part))
    }
    checks = [
        check_of(task, "before_model", task.steps + 1, message.text, tool=message.tool, number=at + 1)
        for at, message in new.items()
    ]
    for (at, message), check, screening in zip(new.items(), checks, context.screened(checks), strict=True):
        record(change, rulings_of(screening, check, "", context.agent.definition.approvers))
        if screening.blocked:
            block_task(change, screening.blocked)
            break
        if screening.text != check.text:  # What was redacted in the text would still be in a PDF.
            kept = tuple(each for each in message.attachments if each.media_type != PDF)
            parts[at] = PromptPart(message=replace(message, text=screening.text, attachments=kept))
    return replace(prompt, parts=tuple(parts))


def screened_answer(change: Change, context: DecisionContext, text: str) -> str:
    """Return the answer as the guardrails for replies leave it. The task may then be ended or held."""
    task = change.task
    if "after_model" not in context.agent.phases or (task.current_step and text == task.current_step.reply.text):
        return text
    check = check_of(task, "after_model", task.steps, text)
    (screening,) = context.screened([check])
    # The question names the answer, so that the next run knows which one a person has allowed.
    mark = f"(answer {hashlib.sha256(text.encode()).hexdigest()[:16]})"
    if not any(each.kind == "guardrail" and mark in each.text for each in task.questions.values()):
        for ruling in rulings_of(screening, check, "", context.agent.definition.approvers):
            reason = f"{ruling.content.reason} {mark}" if ruling.verdict == "ask" else ruling.content.reason
            record(change, [replace(ruling, content=replace(ruling.content, reason=reason))])
    if screening.blocked:
        block_task(change, screening.blocked)
    return screening.text
