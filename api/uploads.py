"""The verbs that send a file ahead of the mission whose inputs name it."""

from typing import TypedDict

from msgspec import Struct

from .common import EmptyReply, Name, Offset, Request
from .verb import Verb, VerbGroup

MAX_FILES = 100
_SECONDS_FOR_EACH = 60


class UploadRequest(Request, frozen=True, kw_only=True):
    """A whole file in base64, or with `size` one piece of it. The piece `at` 0 begins the upload `id` anew."""

    id: Name | None = None
    name: Name | None = None
    media_type: Name | None = None
    size: Offset | None = None
    at: Offset = 0
    data: str | None = None


class UploadCancelRequest(Request, frozen=True, kw_only=True):
    """An upload that no mission is to get."""

    id: Name


class UploadReply(TypedDict):
    """An upload. It is whole once `next`, the `at` of the next piece, is null, and then has `sha256`."""

    upload: str
    name: str
    media_type: str
    size: int
    next: int | None
    sha256: str | None


class UploadedFile(Struct, frozen=True):
    """What a whole upload holds, which is the same however and however often the file was sent."""

    name: str
    media_type: str
    size: int
    sha256: str


class UploadVerbs(VerbGroup):
    """Sending files that are too large for the body of a mission."""

    upload = Verb(UploadRequest, UploadReply, "Send a file, or a piece of one.", errors=("not_found", "conflict"))
    upload_cancel = Verb(UploadCancelRequest, EmptyReply, "Delete an upload that no mission has taken.")


def seconds_for_uploads(body: bytes) -> int:
    """How much longer a `submit` with this body may take, since each upload is sealed anew with the mission's key."""
    return min(body.count(b'"upload"'), MAX_FILES) * _SECONDS_FOR_EACH
