"""`remit agents NAME`: one entry of the directory in full."""

from ..base.json import Json
from . import clocks, output
from .invocation import Invocation
from .sanitize import as_json
from .session import with_client


def show(invocation: Invocation, name: str, skill: str | None) -> None:
    reply = with_client(invocation, lambda client: client.request("agents", name=name, skill=skill))
    if invocation.json:
        print(as_json(reply))
    elif not reply["agents"]:
        output.say(("No agents.", "dim"), stderr=True)
    else:
        for agent in reply["agents"]:
            _print(agent)


def _print(agent: Json) -> None:
    scopes = agent["scopes"]
    output.facts(
        {
            "agent": output.line(agent["name"], "bold"),
            "version": agent["version"] or "never run",
            **{key: agent[key] for key in ("description", "responsible", "contact", "protocol")},
            **_remote(agent.get("remote")),
            "data": "all that its user may see" if scopes is None else ", ".join(scopes) or "none",
            "tools": ", ".join(agent["tools"]),
            "delegates": ", ".join(agent["delegates"]),
            "hands off to": ", ".join(agent.get("handoffs") or ()),
            **_schemas(agent),
        }
    )
    if drawing := agent.get("workflow"):
        from .graph_view import tree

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


def _schemas(entry: Json) -> dict[str, str]:
    return {side: as_json(schema) for side in ("input", "output") if (schema := entry[f"{side}_schema"])}
