"""Requests and replies in both directions, over one socket.

A frame is its length in four bytes, then MessagePack. Nothing that arrives is unpickled or run.
"""

import asyncio
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar, cast

import msgspec
from msgspec import msgpack

In = TypeVar("In")

MAX_FRAME_BYTES = 1 << 30
_REQUEST, _REPLY, _CANCEL, _PING, _PONG = range(5)
_encode = msgpack.Encoder().encode


class ChannelEnd(Protocol):
    """One end's handling of what arrives. No method may block."""

    def requested(self, id: int, request: Any, /) -> None: ...
    def replied(self, id: int, reply: Any, /) -> None: ...
    def canceled(self, id: int, /) -> None: ...
    def disconnected(self) -> None: ...


class _Frame(msgspec.Struct, Generic[In], array_like=True, gc=False):
    kind: int
    id: int
    body: In | None


class Channel(asyncio.Protocol):
    """One end of the socket. Each end numbers its own requests. All that one turn of the loop sends is one write."""

    def __init__(self, peer: ChannelEnd, incoming: Any) -> None:
        """`incoming` is the type of the requests and replies that may arrive. Anything else ends the connection."""
        self.unanswered_pings = 0
        self._peer = peer
        self._decode: Callable[[Any], _Frame[Any]] = msgpack.Decoder(cast(Any, _Frame)[incoming]).decode
        self._soon = asyncio.get_running_loop().call_soon
        self._transport: asyncio.Transport | None = None
        self._received, self._unsent, self._last_id = bytearray(), list[bytes](), 0

    def request(self, body: object) -> int:
        """Send a request, and return the id that its reply will have. Ids rise by one."""
        self._send(_REQUEST, self._last_id + 1, body)
        self._last_id += 1
        return self._last_id

    def reply(self, id: int, body: object) -> None:
        self._send(_REPLY, id, body)

    def cancel(self, id: int) -> None:
        """Ask the other end to give a request up. It still replies, once the work has ended."""
        self._send(_CANCEL, id, None)

    def ping(self) -> None:
        self.unanswered_pings += 1
        self._send(_PING, 0, None)

    def close(self) -> None:
        if self._transport:
            self._transport.abort()

    def flush(self) -> None:
        unsent, self._unsent = self._unsent, []
        if unsent and self._transport and not self._transport.is_closing():
            self._transport.write(b"".join(unsent))

    def _send(self, kind: int, id: int, body: object) -> None:
        if len(frame := _encode((kind, id, body))) > MAX_FRAME_BYTES:
            raise ValueError(f"{len(frame)} bytes are too many to pass between processes")
        if not self._unsent:
            self._soon(self.flush)
        self._unsent += (len(frame).to_bytes(4), frame)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._peer.disconnected()

    def data_received(self, data: bytes) -> None:
        self.unanswered_pings, received, at = 0, self._received, 0
        received += data
        while len(received) >= at + 4:
            if (size := int.from_bytes(received[at : at + 4])) > MAX_FRAME_BYTES:
                self.close()
                return
            if (end := at + 4 + size) > len(received):
                break
            try:
                frame = self._decode(received[at + 4 : end])
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                self.close()
                return
            at = end
            if frame.kind == _REQUEST:
                self._peer.requested(frame.id, frame.body)
            elif frame.kind == _REPLY:
                self._peer.replied(frame.id, frame.body)
            elif frame.kind == _CANCEL:
                self._peer.canceled(frame.id)
            elif frame.kind == _PING:
                self._send(_PONG, 0, None)
        del received[:at]
