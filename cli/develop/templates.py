"""The files that `remit init` writes."""

from ..terminal.sanitize import as_json

AGENT = "assistant"

TOOLS = '''\
"""Tools for your agents. The model is shown each one's docstring and the types of its arguments."""

from pathlib import Path

from remit import ToolContext, tool

NOTES = Path(__file__).with_name("notes.txt")


@tool(effect="read")  # A read may be run again after a crash.
def read_notes() -> list[str]:
    """List the notes taken so far."""
    return NOTES.read_text("utf-8-sig").splitlines() if NOTES.exists() else []


@tool  # A write is never run twice, unless a person says so.
def add_note(context: ToolContext, text: str) -> str:
    """Take a note.

    Args:
        text: The note, in one line.
    """
    with NOTES.open("a", encoding="utf-8") as notes:
        print(f"{context.user}:", *text.split(), file=notes)
    return "Noted."
'''

_REHEARSAL = """\
# A REHEARSAL SCRIPT, not a model: it gives these replies in order, whatever it is asked.
# For a real model, replace the keys of this table with, for example:
#   provider = "ollama"    # or openai, anthropic, gemini, openrouter, groq, together
#   model = "qwen3"
[models.default]
provider = "script"
replies = [
    { text = "I will look at your notes.", calls = [{ tool = "read_notes" }] },
"""
_PROPOSAL = """\
    { text = "I will add one.", calls = [{ tool = "add_note", arguments = { text = "The rent is due on Friday." } }] },
"""
_LAST_REPLY = """\
    { text = "Remit works. This is the rehearsal script, not a model: name a real one in [models.default]." },
]
"""


def rehearsal(*, with_approval: bool) -> str:
    return _REHEARSAL + (_PROPOSAL if with_approval else "") + _LAST_REPLY


def model_table(**keys: str | None) -> str:
    return "[models.default]\n" + "".join(f"{key} = {as_json(value)}\n" for key, value in keys.items() if value)


def configuration(models: str) -> str:
    return f"""\
tools = ["tools.py"]

{models}
[agents.{AGENT}]
description = "Keeps notes"
instructions = "You keep the user's notes. Use your tools to read and add to them, and answer briefly."
model = "default"
# "auto" runs at once, "propose" waits for your approval, and a tool that is not listed is denied.
tools = {{ read_notes = "auto", add_note = "propose" }}
"""
