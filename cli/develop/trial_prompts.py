"""The requests with which `remit check` finds out whether a model takes an agent's tools and output schemas."""

from collections.abc import Iterator

from ...actors.decisions.agent import describe
from ...actors.decisions.context import Agent
from ...actors.decisions.prompt import build_prompt
from ...config.settings import Settings
from ...events.content import Assignment, Peer
from ...events.ids import TaskId
from ...events.task import Task
from ...events.types import TaskStarted
from ...events.values import Prompt

_OBJECTIVE = "This only tests the connection. Call no tool, and answer as briefly as you can."


def trial_prompts(agent: Agent, settings: Settings) -> Iterator[tuple[str, Prompt]]:
    """Each model's name with a task's first prompt: for the agent and its parts, with each output schema."""
    tables = {path: part.table for path, part in agent.planner.parts.items()} if agent.planner else {}
    tables[""] = settings.agents[agent.name]
    for path, each in {"": agent, **agent.parts}.items():
        if each.model is None or path not in tables:
            continue
        first = tables[path].model
        definition, limits = each.definition, each.card.limits
        peers = tuple(_peer(name, settings) for name in each.card.delegates if not name.startswith("skill:"))
        for skill in ("", *(skill.name for skill in definition.skills if skill.output_schema)):
            start = TaskStarted(agent=each.name, limits=limits, trace="", content=Assignment(_OBJECTIVE, skill=skill))
            prompt = build_prompt(Task(TaskId("check", "check"), start, 0, limits, 0, peers=peers), definition)
            yield from ((name, prompt) for name in dict.fromkeys((first, *settings.models[first].fallbacks)))


def _peer(name: str, settings: Settings) -> Peer:
    if name not in settings.agents:
        return Peer(name)
    card = describe(name, settings)
    return Peer(name, card.description, card.input_schema, card.skills)
