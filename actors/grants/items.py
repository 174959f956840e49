"""The items that a sync carries from a device to a grant's worker. Tags and field names are a stored format."""

from msgspec import field

from ...events.values import Value


class OfferItem(Value, tag="offer"):
    """Opens a grant: its key for the worker, and a reserve key for a run that comes due after the grant's end."""

    grant: str
    key: bytes
    """The grant's, for its worker."""
    reserve: bytes


class LentItem(Value, tag="lent"):
    """A data key, wrapped under a grant's key."""

    grant: str
    data: bytes
    of: tuple[str, ...] = ()
    """A module, a record and its key's id; or nothing, for the key of the grant's mission or schedule."""


class CommandItem(Value, tag="letter"):
    """A command for a mission that a grant's worker runs."""

    grant: str
    command: bytes = field(name="parcel")
    """An encoded `SealedCommand`."""
