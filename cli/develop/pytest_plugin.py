"""The pytest plugin. Every pytest run imports it, so the rest of Remit is loaded only when the fixture is used."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .rehearsal import Files, Rehearsal
    from .scripted_team import Replies, Reply


@pytest.fixture
def remit_agent(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Callable[..., "Rehearsal"]]:
    """Runs an agent of remit.toml against scripted replies, until its mission ends or needs a person."""
    from .rehearsal import Rehearsal
    from .scripted_team import scripts_of, start_team

    with ExitStack() as stack:

        def run(
            agent: str,
            objective: str,
            replies: "Replies",
            *,
            delegates: "Mapping[str, Sequence[Reply]] | None" = None,
            inputs: Any = None,
            files: "Files" = None,
            private: dict[str, Any] | None = None,
            user: str = "me",
            config: str | os.PathLike[str] | None = None,
        ) -> "Rehearsal":
            path = request.path.parent / config if config else _nearest_config(request.path)
            scripts = scripts_of(agent, replies, delegates)
            team = stack.enter_context(start_team(path, tmp_path_factory.mktemp("remit"), agent, scripts, user))
            return Rehearsal(team, request.path.parent, 1, objective, inputs, files, private)

        yield run


def _nearest_config(test: Path) -> Path:
    return next((path for folder in test.parents if (path := folder / "remit.toml").exists()), Path("remit.toml"))
