"""`remit agents`: the directory's agents, as a list or one in full."""

import click

from ...api.agents import AgentReply, SkillReply
from ...base.json import Json
from .. import clocks
from ..invocation import Invocation
from ..options import client_command
from ..runtime.session import with_client
from ..terminal import output
from ..terminal.sanitize import as_json
from .listing import Row, print_list


@click.command()
@click.argument("name", required=False)
@click.option("--skill", metavar="TEXT", help="Only those with these words in their skills, name or description.")
@client_command
def agents(invocation: Invocation, name: str | None, skill: str | None) -> None:
    """List the agents you may use, or show one in full."""
    if name:
        _show_agent(invocation, name, skill or "")
    else:
        _list_agents(invocation, skill or "")


def _list_agents(invocation: Invocation, skill: str) -> None:
    def row(agent: AgentReply) -> Row:
        count = len(agent["workers"])
        return {
            "NAME": output.line(agent["name"], "bold"),
            "VERSION": agent["version"] or "never run",
            "WORKERS": output.line(f"{count}, versions differ", "yellow") if agent["workers_disagree"] else str(count),
            "SKILLS": ",".join(each["name"] for each in agent["skills"]) or "-",
            "TOOLS": ",".join(agent["tools"]) or "-",
            "DELEGATES": ",".join(agent["delegates"]) or "-",
            "DESCRIPTION": agent["description"],
        }

    print_list(
        invocation, "agents", lambda client: client.agents.pages(None, skill=skill), lambda page: page["agents"], row
    )


def _show_agent(invocation: Invocation, name: str, skill: str) -> None:
    reply = with_client(invocation, lambda client: client.agents(name=name, skill=skill))
    if invocation.json:
        print(as_json(reply))
    elif not reply["agents"]:
        output.say(("No agents.", "dim"), stderr=True)
    else:
        for agent in reply["agents"]:
            _print(agent)


def _print(agent: AgentReply) -> None:
    scopes = agent["scopes"]
    output.facts(
        {
            "agent": output.line(agent["name"], "bold"),
            "version": agent["version"] or "never run",
            **{key: agent[key] for key in ("description", "responsible", "contact", "protocol")},
            **_remote(agent["remote"]),
            "data": "all that its user may see" if scopes is None else ", ".join(scopes) or "none",
            "tools": ", ".join(agent["tools"]),
            "delegates": ", ".join(agent["delegates"]),
            "hands off to": ", ".join(agent["handoffs"]),
            **_schemas(agent),
        }
    )
    if drawing := agent["workflow"]:
        from ..terminal.workflow_tree import tree

        print()
        output.console().print(tree(drawing))
    for skill in agent["skills"]:
        print()
        output.facts(
            {"skill": output.line(skill["name"], "bold"), "description": skill["description"], **_schemas(skill)}
        )
    print()
    if not agent["workers"]:
        output.say(("No worker serves it now.", "yellow"))
        return
    rows = [[each["id"], each["host"], clocks.cell(each["started"]), each["version"]] for each in agent["workers"]]
    output.table(["WORKER", "HOST", clocks.heading("STARTED"), "VERSION"], rows)
    if agent["workers_disagree"]:
        output.say(
            ("These workers disagree on the version. A step runs under that of the worker that takes it.", "yellow")
        )


def _remote(remote: Json | None) -> dict[str, str]:
    if not remote:
        return {}
    keys = ", ".join(remote["keys"]) or "none, so its card is not verified"
    return {"card": remote["card"], "A2A version": remote["version"], "trusted key": keys}


def _schemas(entry: AgentReply | SkillReply) -> dict[str, str]:
    schemas = {"input": entry["input_schema"], "output": entry["output_schema"]}
    return {side: as_json(schema) for side, schema in schemas.items() if schema}
