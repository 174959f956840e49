"""`remit show` and `why`."""

from pathlib import Path

from msgspec import json

from ..base.errors import RemitError
from ..base.json import Json
from . import mission_view, output, provenance_view
from .client import Client
from .invocation import Invocation
from .progress import MissionProgress
from .sanitize import as_json
from .session import with_client

_EVENTS_READ = 2000


def mission(invocation: Invocation, target: Json) -> None:
    progress = MissionProgress()

    async def read(client: Client) -> Json:
        found = await client.request("get", **target)
        if not (invocation.json or found.get("restricted")):
            async for page in client.pages("log", "events", _EVENTS_READ, **target):
                progress.recall(page["events"])
        return found

    found = with_client(invocation, read)
    if invocation.json:
        print(as_json(found))
    else:
        mission_view.print_mission(invocation, found, progress)


def provenance(invocation: Invocation, target: Json) -> None:
    found = json.decode(with_client(invocation, lambda client: client.document("provenance", **target)))
    if invocation.json:
        print(as_json(found))
    else:
        provenance_view.print_provenance(found)


def step(invocation: Invocation, target: Json, task: str | None, number: int) -> None:
    found = json.decode(
        with_client(invocation, lambda client: client.document("step", **target, task=task, step=number))
    )
    if invocation.json:
        print(as_json(found))
    else:
        mission_view.print_step(found)


def save(invocation: Invocation, target: Json, name: str, to: Path | None) -> None:
    content = with_client(invocation, lambda client: client.document("file", **target, name=name))
    path = to or Path()
    if path.is_dir():
        path /= Path(name).name  # A tool chose the name, so it may not choose the folder.
    try:
        with path.open("xb") as file:
            file.write(content)
    except OSError as error:
        raise RemitError("cannot_write", f"cannot write {path}: {error.strerror}; --to names another place") from None
    if invocation.json:
        print(as_json({"path": str(path), "size": len(content)}))
    else:
        output.say(output.line(f"Saved {path} ({len(content):,} bytes)."))
