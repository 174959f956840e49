"""The kinds of mission, and the agents that run them. A new kind is one more row."""

from dataclasses import dataclass, field, replace

POST, PAY, LOOK = ("post", {}), ("pay", {}), ("look", {})
ASK = ("ask", {"question": "Shall I?"})


def to(agent, kind):
    return ("delegate", {"agent": agent, "kind": kind})


@dataclass(frozen=True)
class Kind:
    steps: list
    """The calls of each model reply. With none, and after the last, the model answers."""
    ends: tuple = ("completed",)
    """The states or error codes in which its root may end."""
    person: str = "approve"
    """What becomes of its proposals: `approve`, `reject`, `cancel` (the mission) or `ignore`."""
    cancels_within: float = 0
    """Seconds after which, at the latest, the person cancels it unprompted."""
    agent: str = "lead"
    limits: dict = field(default_factory=dict)
    published: bool = False
    """Sent with a bare publish instead of `submit`."""
    redoes: bool = False
    """A write that did not happen is always run again, since the mission would fail without it."""


KINDS = {
    "write": Kind([[LOOK], [POST], [POST, POST]]),
    "published": Kind([[POST]], published=True),
    "large": Kind([[("look", {"size": 40_000})], [POST]]),
    "approved": Kind([[PAY, POST]]),
    "rejected": Kind([[PAY]], person="reject"),
    "expired": Kind([[PAY]], person="ignore", agent="hasty"),
    "question": Kind([[ASK], [POST]]),
    "fan": Kind([[to("clerk", "published"), to("clerk", "approved")], [POST]]),
    "chain": Kind([[to("clerk", "relay")]]),
    "relay": Kind([[to("aide", "approved")]], agent="clerk"),
    "canceled_waiting": Kind([[to("clerk", "approved"), to("clerk", "write")]], ("canceled",), person="cancel"),
    "canceled_running": Kind([[POST], [to("clerk", "write")]], ("canceled", "completed"), cancels_within=1),
    "steps": Kind([[LOOK]] * 9, ("step_limit",), limits={"steps": 2}),
    "tokens": Kind([[LOOK]] * 20, ("budget_exhausted",), limits={"tokens": 1500}),
    "tasks": Kind([[to("clerk", "published")] * 3], limits={"tasks": 2}),
    "hops": Kind([[to("clerk", "relay")]], limits={"hops": 1}),
    "deadline": Kind([[PAY]], ("deadline",), person="ignore", limits={"seconds": 1}),
    "workflow": Kind([], agent="flow", redoes=True),
}

CODE = {
    "plain": "plain:agent",
    "pydantic": "with_pydantic_ai:agent",
    "openai": "with_openai_agents:agent",
    "langchain": "with_langchain:agent",
    "langgraph": "with_langchain:graph",
}
"""The code agents, each with its place in `chaos.code_agents`."""

PEEK, OWN_POST, OWN_PAY, CONSULT = (("peek", {}), ("own_post", {}), ("own_pay", {}), ("consult", {}))
_OF_CODE = {
    "write": Kind([[PEEK], [OWN_POST], [OWN_POST, OWN_POST]]),
    "approved": Kind([[PEEK], [OWN_PAY, OWN_POST], [POST]]),
    "rejected": Kind([[PEEK], [OWN_PAY]], person="reject"),
    "nested": Kind([[PEEK], [CONSULT], [OWN_PAY], [], [OWN_POST]]),
    "fan": Kind([[PEEK], [to("clerk", "approved"), OWN_POST], [OWN_POST]]),
    "canceled": Kind([[PEEK], [OWN_POST], [OWN_POST]], ("canceled", "completed"), cancels_within=1),
    "tokens": Kind([[LOOK]] * 20, ("budget_exhausted",), limits={"tokens": 2000}),
}
CODE_KINDS = {f"{agent}_{name}": replace(kind, agent=agent) for name, kind in _OF_CODE.items() for agent in CODE}
ALL_KINDS = KINDS | CODE_KINDS

SCHEDULES = {"eager": (2, {"overlap": "allow", "missed": "all"}), "strict": (1, {"overlap": "skip", "missed": "skip"})}
"""Each one's interval in seconds, and its rules. They run the workflow."""

LEASE_SECONDS = 2
_AGENTS = {
    "lead": 'delegates.clerk = "auto"',
    "clerk": 'delegates.aide = "auto"',
    "flow": 'workflow = "chaos.flows:flow"',
    "aide": "",
    "hasty": "proposal_seconds = 0.5",
}


def _code_table(name):
    return f"""[agents.{name}]
code = "chaos.code_agents.{CODE[name]}"
deps = "chaos.code_agents.work:Notes"
instructions = "Work."
tools = {{ look = "auto", post = "auto", peek = "auto", own_post = "auto", own_pay = "propose", consult = "auto" }}
effects.peek = "read"
subagents = ["consult"]
delegates.clerk = "auto"
"""


def configuration(model_url, kinds):
    """It has only the code agents that these kinds need, since a framework takes seconds to load."""
    code = "".join(_code_table(name) for name in CODE if any(kind.agent == name for kind in kinds.values()))
    tools = 'tools = { look = "auto", post = "auto", pay = "propose" }'
    return (
        f'tools = ["chaos.tools"]\n[worker]\nlease_seconds = {LEASE_SECONDS}\nstop_seconds = 1\n'
        f'[models.default]\nprovider = "openai"\nbase_url = "{model_url}"\nmodel = "scripted"\n'
        "max_output_tokens = 100\ntimeout_seconds = 5\nretries = 4\noutage_seconds = 0\n"
        f"{code}"
    ) + "".join(f'[agents.{name}]\ninstructions = "Work."\n{tools}\n{rest}\n' for name, rest in _AGENTS.items())
