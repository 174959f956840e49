"""What a tool is told about its call."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from ..base.customers import customer_of, service_of
from .file import File, valid_unicode

__all__ = ["File", "ToolContext", "valid_unicode"]

if TYPE_CHECKING:
    import typing_extensions

    Shared = typing_extensions.TypeVar("Shared", default=Any)
else:
    Shared = TypeVar("Shared")


@dataclass(frozen=True, kw_only=True, slots=True)
class ToolContext(Generic[Shared]):
    """Whom and what a tool call is for.

    Remit fills in any parameter annotated with this class. The model neither sees nor sets it. Every field has a
    default, so a unit test can pass `ToolContext(user="ana")`. `ToolContext[Pool]` says that `shared` is a `Pool`.

    Example:
        ```python
        @tool(effect="idempotent")
        def pay(invoice: str, context: ToolContext) -> str:
            return bank.pay(invoice, payer=context.user, key=context.idempotency_key)
        ```
    """

    user: str = "me"
    """The id of the user that the agent acts for."""
    mission: str = ""
    """The id of the mission that the call is part of."""
    task: str = ""
    """The id of the task, within that mission, that made the call."""
    actor: str = ""
    """The agent's name with its version."""
    idempotency_key: str = ""
    """A key that is the same each time this call is run. Pass it to a service so that it can drop a repeat."""
    inputs: Any = None
    """The structured inputs that the task was given, or None."""
    files: Mapping[str, File] = field(default_factory=dict[str, File])
    """The task's files by name."""
    traceparent: str = ""
    """The W3C trace context, to pass on to the services that the tool calls."""
    scopes: frozenset[str] = frozenset({"*"})
    """The data scopes that the user, every delegation on the way and the agent all allow. `*` is all."""
    shared: Shared = field(default=cast(Any, None), repr=False)
    """What the `@lifespan` function yielded, or None if there is none."""
    private: Mapping[str, Any] = field(default_factory=dict[str, Any], repr=False)
    """The mission's private context, which no model sees or sets."""
    state: dict[str, Any] = field(default_factory=dict[str, Any], repr=False)
    """JSON that tools keep through a conversation. A call's changes are recorded with its result."""

    if not TYPE_CHECKING:

        def __class_getitem__(cls, _shared: object) -> type:
            return cls  # The argument is for type checkers, so a signature has this very class.

    @property
    def customer(self) -> str | None:
        """The id that a service gave, if the user is its customer. Two services may give the same one."""
        return customer_of(self.user) if self.service else None

    @property
    def service(self) -> str | None:
        """The service that acts for the user, if the user is a customer."""
        return service_of(self.user)

    def may_see(self, scope: str) -> bool:
        """Whether this call may use data of `scope`. Remit cannot filter a tool's data, so the tool must ask."""
        return "*" in self.scopes or scope in self.scopes
