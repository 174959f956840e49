"""The `[sandbox]` table."""

from typing import Annotated

from msgspec import Meta, Struct

TOOL = "run_python"
GROUP = "remit.sandbox"
"""With a dot, so that no tool file, server or API has the same name."""


class SandboxSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[sandbox]` table: which Python runs a model's code, and the limits of each run."""

    python: str = ""
    """A path from the configuration's folder. Without it, the worker's own interpreter."""
    seconds: Annotated[float, Meta(gt=0, le=86_400)] = 60
    memory_mb: Annotated[int, Meta(ge=64, le=10**7)] = 2048
    """Of address space."""
    disk_mb: Annotated[int, Meta(ge=1, le=10**7)] = 512
    """For the task's files and all that the code writes."""
    output_kb: Annotated[int, Meta(ge=1, le=10_000)] = 1000
    concurrency: Annotated[int, Meta(ge=1, le=256)] = 2
    """How many runs one worker has at once."""
