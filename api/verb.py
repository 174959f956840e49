"""How a verb is declared, and how the declaration becomes a typed method of the client."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, Generic, ParamSpec, Self, TypeVar, cast, overload

from msgspec import Struct, json

from ..base.errors import ErrorCode
from ..base.json import Json

Fields = ParamSpec("Fields")
RequestT = TypeVar("RequestT", bound=Struct)
ReplyT = TypeVar("ReplyT")

# fmt: off
COMMON_ERRORS: tuple[ErrorCode, ...] = (
    "bad_request", "bad_json", "too_deep", "too_large", "unauthorized", "forbidden", "timeout", "busy", "unavailable",
    "unreachable", "internal", "broker", "damaged", "newer_format", "unsealable", "views", "wrong_key",
)
"""Any verb can fail with these, so a declaration lists only its others."""
# fmt: on


class VerbGroup(ABC):
    """A class whose attributes are verbs. The client inherits every group, and supplies these three methods."""

    @abstractmethod
    async def request(self, verb: str, headers: Mapping[str, str] | None = None, /, **fields: Any) -> Json: ...

    @abstractmethod
    async def document(self, verb: str, **fields: Any) -> bytes: ...

    @abstractmethod
    def pages(self, verb: str, key: str, limit: int | None, /, **fields: Any) -> AsyncIterator[Json]: ...


class Verb(Generic[Fields, RequestT, ReplyT]):
    """The declaration of one verb. Its name is that of the attribute which holds it in a `VerbGroup`.

    Args:
        request: The struct whose fields are the request's keys.
        reply: A TypedDict, or `bytes` for a reply that is a file.
        summary: One sentence, for `/openapi.json`.
        errors: The codes it can fail with besides `COMMON_ERRORS`.
        paged: The key of the reply's list, if the reply is one page of it.
        in_chunks: Whether the reply always travels in chunks. Others do when the request has an `offset`.
        keyed: Whether it needs a command `key` to be safe to repeat. Remit's clients then add one.
        variant: Another shape that the reply has in a special case, which its docstring names.
    """

    name: str

    def __init__(
        self,
        request: Callable[Fields, RequestT],
        reply: type[ReplyT],
        summary: str,
        *,
        errors: tuple[ErrorCode, ...] = (),
        paged: str | None = None,
        in_chunks: bool = False,
        keyed: bool = False,
        variant: type | None = None,
    ) -> None:
        self.request = cast(type[RequestT], request)
        self.reply, self.variant, self.summary = reply, variant, summary
        self.errors: tuple[ErrorCode, ...] = (*errors, *COMMON_ERRORS)
        self.paged, self.in_chunks, self.keyed = paged, in_chunks, keyed

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: VerbGroup, owner: type) -> "BoundVerb[Fields, ReplyT]": ...
    def __get__(self, client: VerbGroup | None, owner: type) -> "Self | BoundVerb[Fields, ReplyT]":
        return self if client is None else BoundVerb(self, client)


AnyVerb = Verb[..., Any, Any]


class BoundVerb(Generic[Fields, ReplyT]):
    """A verb as a method of one client. It takes the fields of the verb's request as its arguments."""

    def __init__(self, verb: Verb[Fields, Any, ReplyT], client: VerbGroup) -> None:
        self._verb, self._client = verb, client

    async def __call__(self, *args: Fields.args, **kwargs: Fields.kwargs) -> ReplyT:
        """Send the request and return the whole reply, however large. Raises RemitError."""
        verb, fields = self._verb, self._fields(args, kwargs)
        if not verb.in_chunks:
            return cast(ReplyT, await self._client.request(verb.name, **fields))
        content = await self._client.document(verb.name, **fields)
        return cast(ReplyT, content if verb.reply is bytes else json.decode(content))

    def pages(self, most: int | None, /, *args: Fields.args, **kwargs: Fields.kwargs) -> AsyncIterator[ReplyT]:
        """The pages of a paged verb that together hold up to `most` items, or all items if it is None."""
        if self._verb.paged is None:
            raise TypeError(f"{self._verb.name} does not reply in pages")
        pages = self._client.pages(self._verb.name, self._verb.paged, most, **self._fields(args, kwargs))
        return cast(AsyncIterator[ReplyT], pages)

    def _fields(self, args: tuple[Any, ...], kwargs: Json) -> Json:
        """The server checks the fields, so this only names the positional ones. Offsets are the client's business."""
        names = self._verb.request.__match_args__
        if len(args) > len(names):
            raise TypeError(f"{self._verb.name} takes at most {len(names)} positional arguments")
        fields = dict(**dict(zip(names, args, strict=False)), **kwargs)
        fields.pop("offset", None)
        return fields
