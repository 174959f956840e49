"""The verbs for grants, by which a zero-knowledge user lets a named worker read one mission or schedule."""

from typing import Annotated, Literal, NotRequired, TypedDict

from msgspec import Meta

from .common import Name, Request
from .verb import Verb, VerbGroup


class GrantRevokeRequest(Request, frozen=True):
    """The grant to end."""

    id: Name


class GrantAuditRequest(Request, frozen=True, kw_only=True):
    """With `id`, only the uses of that grant. `after` is the `next` of the reply before."""

    id: Name | None = None
    after: Annotated[int, Meta(ge=0, le=2**62)] = 0


class GrantReply(TypedDict):
    """What one worker may read, and until when, in seconds since 1970."""

    id: str
    state: Literal["live", "expired", "ended"]
    worker: str
    fingerprint: str
    mission: str | None
    schedule: str | None
    records: list[str]
    until: float


class GrantsReply(TypedDict):
    """The caller's grants, newest first. They can be ended only `on_device`."""

    grants: list[GrantReply]
    on_device: bool


class GrantUseReply(TypedDict):
    """One use of a grant, or a refused attempt at one."""

    v: int
    at: float
    grant: str
    what: str
    refusal: NotRequired[str]


class GrantAuditReply(TypedDict):
    """Uses of grants, oldest first."""

    audit: list[GrantUseReply]
    next: int | None


class NamedWorkerReply(TypedDict):
    """A worker that can be given grants, with its public keys in base64."""

    v: int
    name: str
    root: str
    wrapping: str


class NamedWorkersReply(TypedDict):
    """Every named worker of the deployment."""

    workers: list[NamedWorkerReply]


class GrantVerbs(VerbGroup):
    """Seeing, auditing and ending grants."""

    grant_list = Verb(Request, GrantsReply, "List the caller's grants.")
    grant_revoke = Verb(GrantRevokeRequest, GrantReply, "End a grant, on a device.", errors=("not_found", "conflict"))
    grant_audit = Verb(
        GrantAuditRequest, GrantAuditReply, "List the uses of the caller's grants.", errors=("not_found", "conflict")
    )
    worker_list = Verb(
        Request, NamedWorkersReply, "List the workers that can be given grants.", errors=("not_found", "conflict")
    )
