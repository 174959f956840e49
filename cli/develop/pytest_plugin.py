"""The pytest plugin. Every pytest run imports it, so the rest of Remit is loaded only when the fixture is used."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .scripted_mission import Rehearsal, Reply


@pytest.fixture
def remit_agent(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Callable[..., "Rehearsal"]]:
    """Runs an agent of remit.toml against scripted replies, until its mission ends or needs a person."""
    from .scripted_mission import start_scripted_mission

    with ExitStack() as stack:

        def run(
            agent: str,
            objective: str,
            replies: "Sequence[Reply]",
            *,
            delegates: "Mapping[str, Sequence[Reply]] | None" = None,
            inputs: Any = None,
            private: dict[str, Any] | None = None,
            user: str = "me",
            config: str | os.PathLike[str] | None = None,
        ) -> "Rehearsal":
            scripts = {**(delegates or {}), agent: replies}
            mission = {"agent": agent, "objective": objective, "inputs": inputs, "private": private}
            path = request.path.parent / config if config else _nearest_config(request.path)
            # These are read at the start. A test is to take no real broker's port, and to export no trace.
            with pytest.MonkeyPatch.context() as patch:
                for name in [name for name in os.environ if name.startswith("OTEL_") or name == "REMIT_REPLICAS"]:
                    patch.delenv(name)
                patch.setenv("REMIT_NATS_PORT", "0")
                return stack.enter_context(
                    start_scripted_mission(path, tmp_path_factory.mktemp("remit"), scripts, user, mission)
                )

        yield run


def _nearest_config(test: Path) -> Path:
    return next((path for folder in test.parents if (path := folder / "remit.toml").exists()), Path("remit.toml"))
