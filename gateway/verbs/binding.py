"""Binds each handler to the declaration of its verb."""

from collections.abc import Awaitable, Callable
from typing import Any

from ...actors.step_reader import StoredFile
from ...api.verb import ReplyT, RequestT, Verb
from .caller import Caller
from .paging import Document

Handler = Callable[[Caller, RequestT], Awaitable[ReplyT | Document | StoredFile]]
"""Returns the verb's reply, or a `Document` or `StoredFile` if it has the reply as bytes."""

HANDLERS: dict[str, Handler[Any, Any]] = {}
"""By verb. `submit` has none, since intake reads its body."""


def handles(verb: Verb[..., RequestT, ReplyT]) -> Callable[[Handler[RequestT, ReplyT]], Handler[RequestT, ReplyT]]:
    """Make the decorated function the verb's handler. The type checker holds it to the declared request and reply."""

    def register(handler: Handler[RequestT, ReplyT]) -> Handler[RequestT, ReplyT]:
        assert verb.name not in HANDLERS, f"{verb.name} has two handlers"
        HANDLERS[verb.name] = handler
        return handler

    return register
