"""What the script that makes a sample and the test that opens it agree on."""

from pathlib import Path

from support.model_server import call, say

from remit.projections.audit.verify import verify

FOLDER = Path(__file__).parent
OPEN_MISSION = "open"
"""It waits in agent `clerk` for the approval of `t1.p1`."""
CLERK = {"clerk": 'tools = { note = "propose" }'}
CLERK_SCRIPT = [call(("note", {"text": "kept"})), say("Noted.")]
NOTE = """
@tool
def note(text: str) -> str:
    "Take a note."
    record(text)
    return "noted"
"""


async def shown(team, runtime):
    """What the API and `verify` say of everything stored."""
    missions = {}
    for id in sorted(mission["id"] for mission in (await team.request("list"))["missions"]):
        missions[id] = {"get": await team.request("get", id=id), "log": await team.events(id=id)}
    found = await verify(runtime.deployment, lambda *_: None)
    checked = {name: found[name] for name in ("commits", "tasks", "missions", "blobs", "damaged", "without_key")}
    return _lasting({"missions": missions, "verify": checked})


def _lasting(value):
    """Without cursors, which a restore changes, and with long texts cut."""
    if isinstance(value, dict):
        return {name: _lasting(item) for name, item in value.items() if name != "cursor"}
    if isinstance(value, list):
        return [*map(_lasting, value)]
    return f"{value[:40]}... ({len(value)})" if isinstance(value, str) and len(value) > 400 else value
