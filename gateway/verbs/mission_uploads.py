"""The verbs that take a file in pieces, ahead of its mission."""

import base64
import secrets
from collections.abc import AsyncIterable

from ...api.common import EmptyReply, Request
from ...api.uploads import UploadCancelRequest, UploadReply, UploadRequest, UploadVerbs
from ...base.errors import RemitError
from ...broker.stores.uploads import Upload, Uploads, no_upload
from ...events.ids import checked_id
from .binding import handles
from .caller import Caller


@handles(UploadVerbs.upload)
async def upload(caller: Caller, request: UploadRequest) -> UploadReply:
    uploads, piece = _uploads_of(caller, request), _decoded(request.data or "")
    id = secrets.token_hex(12) if request.id is None else checked_id(request.id)
    if request.at:
        if request.id is None:
            raise RemitError("bad_request", "a piece after the first needs the 'id' of its upload")
        if (found := await uploads.find(caller.id, id)) is None:
            raise no_upload(id)
        return _shape(await uploads.add(found, request.at, piece), request.at + len(piece))
    size = len(piece) if request.size is None else request.size
    begun = await uploads.begin(
        caller.id, id, request.name or "", request.media_type or "", size, caller.user.storage_mib
    )
    try:
        return _shape(await uploads.add(begun, 0, piece), len(piece))
    except RemitError:
        await uploads.delete(begun)
        raise


@handles(UploadVerbs.upload_cancel)
async def cancel(caller: Caller, request: UploadCancelRequest) -> EmptyReply:
    uploads = _uploads_of(caller, request)
    if found := await uploads.find(caller.id, checked_id(request.id)):
        await uploads.delete(found)
    return {}


async def receive(
    caller: Caller, name: str, media_type: str, size: int | None, parts: AsyncIterable[bytes]
) -> UploadReply:
    """Take a whole file from a transport that can stream it."""
    uploads = _uploads_of(caller, Request())
    return _shape(await uploads.receive(caller.id, name, media_type, size, parts, caller.user.storage_mib), 0)


def _uploads_of(caller: Caller, request: Request) -> Uploads:
    if request.owner not in (None, caller.id):
        raise RemitError("forbidden", "uploads are sent and deleted by their owner alone")
    return Uploads(caller.deployment.streams, caller.deployment.keys)


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise RemitError("bad_request", "'data' is not base64") from None


def _shape(upload: Upload, end: int) -> UploadReply:
    file = upload.file or upload
    return {
        "upload": upload.id,
        "name": file.name,
        "media_type": file.media_type,
        "size": file.size or 0,
        "next": None if upload.file else end,
        "sha256": upload.file.sha256 if upload.file else None,
    }
