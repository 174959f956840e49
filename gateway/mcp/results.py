"""A mission, ended or not, as the result of a tool call."""

import base64
import shlex

from mcp import types

from ...api.mission_replies import Mission, ProposalReply, QuestionReply
from ...base.json import Json
from ...config.mcp import RESULT_TOOL
from .backend import Backend
from .resources import artifacts_of, contents_of, uri_of

INLINE_BYTES = 4 * 2**20
"""For all files of one result. The rest are links."""


def failure(text: str, meta: Json | None = None) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True, _meta=meta)


async def ended(backend: Backend, mission: Mission, *, needs_data: bool) -> types.CallToolResult:
    result, error = mission["result"] or {}, mission["error"] or {}
    texts, data = [result.get("text", "")], result.get("data")
    if is_error := mission["state"] != "completed":
        texts = [error.get("message") or mission["state"], *(f"Partial result: {text}" for text in texts if text)]
    elif is_error := needs_data and not isinstance(data, dict):
        texts.append("The call did run, but this result does not have the shape of its output schema.")
    content: list[types.ContentBlock] = [types.TextContent(text=text) for text in texts]
    room = INLINE_BYTES
    for file in artifacts_of(mission):
        name, media_type, size = file["name"], file["media_type"], file["size"]
        uri = uri_of(mission["id"], name)
        if size > room or result.get("truncated"):
            content.append(types.ResourceLink(uri=uri, name=name, mime_type=media_type, size=size))
        else:
            room -= size
            content.append(_block(uri, media_type, await backend.client.file(id=mission["id"], name=name)))
    reply = types.CallToolResult(content=content, is_error=is_error, _meta=_meta(mission["id"], mission["state"]))
    if isinstance(data, dict) and not is_error:
        reply.structured_content = data
    return reply


def unfinished(id: str, state: str, why: str) -> types.CallToolResult:
    """The result for a call that is still running. It is an error, so that no program takes the call for done."""
    text = (
        f"Not finished yet: mission {id} {why}\n"
        f'Do not repeat the call. To get its result, call {RESULT_TOOL} with {{"mission": "{id}"}}, '
        f"or read {uri_of(id)}."
    )
    return failure(text, _meta(id, state))


def standing(mission: Mission) -> str:
    """What it is doing or waiting for, as the rest of a sentence."""
    id, user = mission["id"], mission["user"]

    def command(item: ProposalReply | QuestionReply, *words: str) -> str:
        return shlex.join(["remit", *words, "--user" if item["yours"] else "--owner", user])

    waits = [
        f"{'the user' if each['yours'] else 'an approver'} to allow {each['tool']}, "
        f"with `{command(each, 'approve', id, each['id'])}`"
        for each in mission["proposals"]
        if each["state"] == "pending"
    ]
    waits += [f"a person, with `{command(each, 'follow', id)}`: {each['text']}" for each in mission["questions"]]
    if mission["state"] == "input_required" and waits:
        return f"waits for {'; and for '.join(waits)}"
    if mission["state"] == "working":
        return f"is working; steps so far: {sum(task['steps'] for task in mission['tasks'])}"
    return "waits for a worker" if mission["state"] == "submitted" else f"is {mission['state']}"


def _block(uri: str, media_type: str, content: bytes) -> types.ContentBlock:
    kind = {"image": types.ImageContent, "audio": types.AudioContent}.get(media_type.partition("/")[0])
    if kind and "+xml" not in media_type:
        return kind(data=base64.b64encode(content).decode(), mime_type=media_type)
    return types.EmbeddedResource(resource=contents_of(uri, media_type, content))


def _meta(id: str, state: str) -> Json:
    return {"remit/mission": id, "remit/state": state}
