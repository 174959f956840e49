import textwrap

import pytest
from support.team import TOOLS_HEADER

HEADER = (
    TOOLS_HEADER
    + """
from dataclasses import dataclass, field
from remit import END, START, Extend, Replace, Workflow

@dataclass
class State:
    objective: Replace[str] = ""
    count: Replace[int] = 0
    notes: Extend[list[str]] = field(default_factory=list)
    scores: Extend[dict[str, int]] = field(default_factory=dict)
"""
)


@pytest.fixture
def flows(team):
    """Configures an agent for each Workflow variable named. A process imports a file once, so each gets a new one."""

    def configure(source, agents, others=None, **more):
        file = f"flows_{abs(hash((source, team.folder)))}.py"
        (team.folder / file).write_text(HEADER + textwrap.dedent(source))
        tables = {name: f'workflow = "{file}:{name}"\n{rest}' for name, rest in agents.items()}
        return team.configure(tables | (others or {}), **more)

    return configure


@pytest.fixture
def flows_only(tmp_path):
    """The path of a configuration whose agent runs the source's `flow`, with no broker."""

    def configure(source):
        (tmp_path / (file := f"flows_{abs(hash(source))}.py")).write_text(HEADER + textwrap.dedent(source))
        model = '[models.default]\nprovider = "script"\nreplies = [{ text = "" }]\n'
        (tmp_path / "remit.toml").write_text(f'{model}[agents.flow]\nworkflow = "{file}:flow"')
        return tmp_path / "remit.toml"

    return configure
