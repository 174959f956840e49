"""A key as it is stored: wrapped by the one above it in the key hierarchy."""

from msgspec import MsgspecError, json

from ...base.errors import RemitError
from ...events.crypto.grants import key_of_grant, place_of_reserve
from ...events.crypto.sealing import Key, Sealed
from ...events.values import Value


class Wrapping(Value):
    """A stored key, sealed under the deployment's, a user's or a grant's key."""

    v: int
    sealed: Sealed | None = None
    """None in the mark that a destroyed key leaves, so that no other is ever made in its place."""
    grant: str = ""
    """Set where it is under that grant's key, and not the user's."""
    era: str = ""
    """Of a record's key: see `Grants.era`."""
    reserve: str = ""
    """Set where a device made it in advance, for a run that comes due after that grant's end."""

    def opened(self, user_key: Key, subject: str) -> Key | None:
        return self.opened_under(key_of_grant(user_key, self.grant) if self.grant else user_key, subject)

    def opened_under(self, above: Key, subject: str) -> Key | None:
        place = place_of_reserve(self.reserve) if self.reserve else place_in_era(subject, self.era)
        return self.sealed and above.unwrap(self.sealed, place)


NO_KEY = json.encode(Wrapping(1))


def wrap(above: Key, key: Key, subject: str) -> bytes:
    return json.encode(Wrapping(1, above.wrap(key, subject)))


def place_in_era(subject: str, era: str) -> str:
    return f"{subject} {era}" if era else subject


def wrapping_in(subject: str, data: bytes) -> Wrapping:
    try:
        return json.decode(data, type=Wrapping)
    except MsgspecError:
        raise damaged_key(subject) from None


def unwrap(above: Key, sealed: Sealed, subject: str) -> Key:
    try:
        return above.unwrap(sealed, subject)
    except RemitError:
        raise damaged_key(subject) from None


def damaged_key(subject: str) -> RemitError:
    return RemitError("damaged", f"the key stored at {subject} does not open")
