"""What makes a home a device: whose it is, and how it reaches their server."""

from msgspec import MsgspecError, json

from ...base.errors import RemitError
from ...events.values import Value
from ..connection.address import LINK_FILE, ServerAddress
from ..home import Home


class DeviceConfig(Value):
    """The stored result of pairing: the device's user and name, and their server's address."""

    v: int
    user: str
    name: str
    server: ServerAddress


def read_device_config(home: Home) -> DeviceConfig | None:
    if (text := home.read(LINK_FILE)) is None:
        return None
    try:
        link = json.decode(text, type=DeviceConfig)
    except (MsgspecError, RecursionError):
        raise RemitError("bad_home", f"{home.path / LINK_FILE} is damaged: delete it, and pair again") from None
    if link.v != 1:
        raise RemitError("newer_format", f"{home.path / LINK_FILE} was written by a newer Remit: upgrade this one")
    return link


def write_link(home: Home, link: DeviceConfig) -> None:
    home.write(LINK_FILE, json.encode(link).decode() + "\n")
