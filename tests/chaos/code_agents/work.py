"""What all the code agents do: their typed context, and the bodies of their own tools."""

import asyncio
from dataclasses import dataclass, field

from chaos.tools import write

from remit import current_run


@dataclass
class Notes:
    seen: list[str] = field(default_factory=list)


async def peek(notes, call):
    await asyncio.sleep(0.02)
    notes.seen.append(call)
    return "nothing"


async def own_write(name, notes, call):
    """Every kind peeks once before it writes. The error is a finding."""
    if notes.seen != ["1.1"]:
        raise ValueError(f"a tool's change to the context was lost or applied twice: {notes}")
    return await write(name, current_run().context, call)
