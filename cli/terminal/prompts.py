"""Asking for a decision at the terminal, while the event loop goes on."""

import asyncio
import os
import sys
import termios
from collections.abc import Sequence

from rich.text import Text

from ...base.json import Json
from . import output, waiting

_SYNONYMS = {"y": "approve", "yes": "approve", "n": "reject", "no": "reject"}


async def ask(item: waiting.OpenItem, on_ctrl_c: str) -> tuple[str, Json]:
    """Show an open item and ask for a decision. Returns the verb and fields to send, and raises EOFError on Ctrl-D."""
    # Keys pressed before the person could see this must not decide it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    output.console(stderr=True).print(waiting.panel(item))
    match waiting.kind_of(item):
        case "proposal":
            verb = await _choose(("approve", "reject"), _SYNONYMS, on_ctrl_c)
            feedback = await read_line(Text("Why? The agent will be told (optional): ")) if verb == "reject" else ""
            return verb, {"proposal": item["id"], "feedback": feedback or None}
        case "budget":
            offers = ("tokens", "money", "steps", "cancel the mission")
            more = await _choose(offers, {"cancel": "cancel the mission"}, on_ctrl_c)
            if more == "cancel the mission":
                return "cancel", {}
            return "top_up", {"cost" if more == "money" else more: await _read_text(f"Add {more}: ")}
        case kind if kind in waiting.CHOICES:
            return "answer", {"question": item["id"], "text": await _choose(waiting.CHOICES[kind], {}, on_ctrl_c)}
        case _:
            return "answer", {"question": item["id"], "text": await _read_text("Your answer: ")}


async def confirm(question: str) -> bool:
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    try:
        return (await read_line(Text(f"{question} [y/N]: "))).lower() in ("y", "yes")
    except EOFError:
        return False


async def _read_text(prompt: str) -> str:
    while not (text := await read_line(Text(prompt))):
        pass
    return text


async def _choose(words: Sequence[str], synonyms: dict[str, str], on_ctrl_c: str) -> str:
    choices = {word[0]: word for word in words}
    meanings = choices | {word: word for word in choices.values()} | synonyms
    offers = Text(", ").join(Text.assemble((f"[{key}]", "bold yellow"), word[1:]) for key, word in choices.items())
    while True:
        typed = await read_line(Text.assemble(offers, (f" (Ctrl-C {on_ctrl_c})", "dim"), ": "))
        if choice := meanings.get(" ".join(typed.lower().split())):
            return choice


async def read_line(prompt: Text) -> str:
    loop, typed, descriptor = asyncio.get_running_loop(), asyncio.Event(), sys.stdin.fileno()
    output.console(stderr=True).print(prompt, end="", soft_wrap=True)
    loop.add_reader(descriptor, typed.set)
    try:
        await typed.wait()
        line = os.read(descriptor, 2**16)
    except asyncio.CancelledError:
        print(file=sys.stderr)
        raise
    finally:
        loop.remove_reader(descriptor)
        os.set_blocking(descriptor, True)  # The loop turns this off, for the shell too.
    if not line:
        print(file=sys.stderr)
        raise EOFError
    return line.decode(errors="replace").strip()
