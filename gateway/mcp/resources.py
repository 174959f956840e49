"""A user's own missions, and their files, as resources."""

import base64
import mimetypes
import re
from contextlib import suppress
from urllib.parse import quote, unquote, urlencode

from mcp import types
from msgspec import json

from ...api.mission_replies import ArtifactReply, Mission
from ...base.errors import RemitError
from ...base.text import quoted
from .backend import Backend

Contents = types.TextResourceContents | types.BlobResourceContents

_JSON = "application/json"
_TITLE_CHARS = 200
_LARGEST_FILE = 10 << 20
"""MCP cannot stream a resource."""
_URI = re.compile(r"remit://missions/([A-Za-z0-9_-]{1,128})(?:/files/(.+))?")

TEMPLATES = [
    types.ResourceTemplate(
        name="mission",
        uri_template="remit://missions/{id}",
        description="One of your missions: its state, what it waits for, and its result.",
        mime_type=_JSON,
    ),
    types.ResourceTemplate(
        name="file",
        uri_template="remit://missions/{id}/files/{name}",
        description="An artifact or input file of one of your missions.",
    ),
]


def uri_of(mission: str, file: str = "") -> str:
    return f"remit://missions/{mission}" + (file and f"/files/{quote(file, safe='')}")


def artifacts_of(mission: Mission) -> list[ArtifactReply]:
    return mission["result"]["artifacts"] if mission["result"] else []


async def list_resources(backend: Backend, cursor: str | None) -> types.ListResourcesResult:
    page, resources = await backend.client.list(after=cursor), list[types.Resource]()
    for mission in page["missions"]:
        id, title = mission["id"], (mission["title"] or mission["objective"])[:_TITLE_CHARS]
        about = f"A mission of {mission['agent']}: {mission['state']}"
        resources.append(types.Resource(uri=uri_of(id), name=id, title=title, description=about, mime_type=_JSON))
        resources += [
            types.Resource(
                uri=uri_of(id, file["name"]),
                name=file["name"],
                description=f"An artifact of mission {id}",
                mime_type=file["media_type"],
                size=file["size"],
            )
            for file in artifacts_of(mission)
        ]
    return types.ListResourcesResult(resources=resources, next_cursor=page["next"])


async def read_resource(backend: Backend, uri: str) -> Contents:
    if (match := _URI.fullmatch(uri.strip())) is None:
        raise RemitError("not_found", f"there is no resource {quoted(uri)}; a mission is remit://missions/ID")
    mission = await backend.client.get(id=match[1])
    await backend.client.exposure(shown=mission["id"])
    if match[2] is None:
        for question in mission["questions"]:
            question.pop("held", None)  # A model reads this, and the text is held to keep it from one.
        return types.TextResourceContents(uri=uri, mime_type=_JSON, text=json.encode(mission).decode())
    name = unquote(match[2])
    stated = next((file["media_type"] for file in artifacts_of(mission) if file["name"] == name), None)
    media_type = stated or mimetypes.guess_type(name)[0] or "application/octet-stream"
    first = await backend.client.request("file", id=mission["id"], name=name)
    if first["size"] > _LARGEST_FILE:
        query = urlencode({"id": mission["id"], "name": name})
        advice = f"fetch it from /api/download?{query}, or with `remit show --save`"
        raise RemitError("too_large", f"a resource has at most {_LARGEST_FILE >> 20} MiB; {advice}")
    is_whole = first["next"] is None
    content = base64.b64decode(first["data"]) if is_whole else await backend.client.file(id=mission["id"], name=name)
    return contents_of(uri, media_type, content)


def contents_of(uri: str, media_type: str, content: bytes) -> Contents:
    if re.match(r"text/|[^;]*[/+](json|xml)\b", media_type):
        with suppress(UnicodeError):
            return types.TextResourceContents(uri=uri, mime_type=media_type, text=content.decode())
    return types.BlobResourceContents(uri=uri, mime_type=media_type, blob=base64.b64encode(content).decode())
