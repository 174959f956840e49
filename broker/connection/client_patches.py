"""nats-py's client, changed where a publisher, a server error or a dead link would end it for good.

These overrides reach into nats-py's private methods, so the project allows only the minor version they were tested on.
"""

import asyncio
import re
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from nats import errors
from nats.aio.client import Client, RawCredentials, Srv
from nats.aio.msg import Msg
from nats.protocol import parser

from ...base.errors import RemitError
from .address import ServerAddress
from .fast_requests import FastClient

# The server lets a form feed or vertical tab into a subject. nats-py's own patterns split there, and so
# misread the line: the connection drops, or the message goes to another subscription.
_ARGUMENTS = rb" +([^ \r\n]+) +(\d+) +(([^ \r\n]+) +)?"
parser.MSG_RE = re.compile(rb"\AMSG" + _ARGUMENTS + rb"(\d+)\r\n")
parser.HMSG_RE = re.compile(rb"\AHMSG" + _ARGUMENTS + rb"(\d+) +(\d+)\r\n")

_VIOLATION = re.compile(r'permissions violation for (publish|subscription) to "(.*?)"')
_CLOSE_SECONDS = 2


class Connection(FastClient):
    """A request that the broker's permissions refuse raises RemitError "forbidden" instead of timing out."""

    def __init__(self, address: ServerAddress) -> None:
        super().__init__()
        self.address = address
        self._established = False
        self._ended = False
        self._requests: WeakKeyDictionary[asyncio.Future[Msg], str] = WeakKeyDictionary()
        self._inbox_refused = False

    def keep_alive(self, attempts: int) -> None:
        """Turns reconnecting on, once the first connection stands. With -1 attempts it never gives up."""
        self._established = True
        self.options.update(allow_reconnect=True, dont_randomize=False, max_reconnect_attempts=attempts)

    @property
    def server_info(self) -> dict[str, Any]:
        """What the server says of itself to every client."""
        return self._server_info

    @property
    def ends(self) -> tuple[tuple[str, int], tuple[str, int]] | None:
        """Our address and the server's. None over a WebSocket, or while the link is down."""
        writer = getattr(self._transport, "_io_writer", None)
        ours, theirs = (writer and writer.get_extra_info(end) for end in ("sockname", "peername"))
        return (ours[:2], theirs[:2]) if ours and theirs else None

    # Messages

    def _build_message(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: dict[str, str] | None
    ) -> Msg:
        if headers and reply.startswith(b"$JS.ACK."):
            # On a stored message this is the publisher's word, which a consumer would take for the server's.
            headers.pop("Status", None)
        return self.msg_class(
            _client=self,
            subject=subject.decode(errors="replace"),
            reply=reply.decode(errors="replace"),
            data=data,
            headers=headers,
            _sid=sid,
        )

    async def _process_headers(self, headers: bytes | None) -> dict[str, str] | None:
        try:
            return await super()._process_headers(headers)
        except (IndexError, UnicodeDecodeError):
            return None

    async def _send_publish(
        self, subject: str, reply: str, payload: bytes, payload_size: int, headers: dict[str, Any] | None
    ) -> None:
        # The server counts headers towards its limit, and hangs up on whoever exceeds it.
        if headers is not None and payload_size + _header_size(headers) > self._max_payload:
            raise errors.MaxPayloadError
        if reply and (answer := self._resp_map.get(reply.rpartition(".")[2])):
            if self._inbox_refused:
                answer.set_exception(self._no_replies())
                return
            self._requests[answer] = subject
        await super()._send_publish(subject, reply, payload, payload_size, headers)

    # Errors from the server

    async def _process_err(self, err_msg: str) -> None:
        # nats-py would close for good. The server hangs up by itself where it must, which leads to a reconnect.
        if violation := _VIOLATION.search(err_msg):
            self._note_refusal(violation[2])
        self._err = errors.Error(err_msg.strip("'"))
        await self._error_cb(self._err)

    def _note_refusal(self, lowered_subject: str) -> None:
        if self._resp_sub_prefix and lowered_subject == self._resp_sub_prefix.decode().lower() + "*":
            self._inbox_refused = True
        for answer, subject in list(self._requests.items()):
            if answer.done():
                continue
            if subject.lower() == lowered_subject:
                answer.set_exception(_forbidden(subject))
            elif self._inbox_refused:
                answer.set_exception(self._no_replies())

    def _no_replies(self) -> RemitError:
        inbox = self._inbox_prefix.decode()
        return RemitError(
            "forbidden", f"these NATS credentials are not allowed replies on {inbox}; set the context's inbox_prefix"
        )

    # Connecting and reconnecting

    async def _select_next_server(self) -> None:
        if self._established:
            await super()._select_next_server()
            return
        # One try, so that the first connection fails fast and with its real cause.
        await self._connect_to_server(self._server_pool[0])
        self._current_server = self._server_pool[0]

    async def _connect_to_server(self, s: Srv) -> None:
        if self._ended:  # The cancellation that close() sends can get lost in a timeout.
            raise asyncio.CancelledError
        await super()._connect_to_server(s)

    async def _process_connect_init(self) -> None:
        self._inbox_refused = False
        try:
            await super()._process_connect_init()
        except Exception as error:
            if not self._established or isinstance(error, errors.Error):
                raise
            # Only nats-py's own errors are sure to lead to another attempt.
            raise errors.Error(f"handshake failed: {type(error).__name__}") from error
        if not self.is_connected:  # nats-py takes a hang-up during the handshake for success.
            for task in (self._reading_task, self._ping_interval_task, self._flusher_task):
                if task:
                    task.cancel()
            raise errors.UnexpectedEOF

    async def _read_loop(self) -> None:
        await super()._read_loop()
        task = asyncio.current_task()
        if task and task is self._reading_task and not task.cancelling():
            await self.force_reconnect()  # Does nothing unless the loop died on a connection that seems healthy.

    async def _attempt_reconnect(self) -> None:
        self._abort_socket()
        await super()._attempt_reconnect()

    async def _close(self, status: int, do_cbs: bool = True) -> None:
        self._ended = True
        if not self.is_connected:
            self._pending, self._pending_data_size = [], 0
        deadline = asyncio.get_running_loop().call_later(_CLOSE_SECONDS, self._abort_socket)
        try:
            await super()._close(status, do_cbs)
        except OSError:
            self._pending, self._pending_data_size, self._status = [], 0, Client.DISCONNECTED
            await super()._close(status, do_cbs)  # The link broke under the last write; finish without it.
        finally:
            deadline.cancel()

    def _abort_socket(self) -> None:
        """An orderly close waits until unsent bytes are taken, which on a dead link is never."""
        if writer := getattr(self._transport, "_io_writer", None):
            writer.transport.abort()

    # nats-py spins without end on a file that lacks its markers, and misreads CRLF.

    def _read_creds_user_jwt(self, creds: Any) -> bytearray:
        return super()._read_creds_user_jwt(_read_credentials(creds))

    def _read_creds_user_nkey(self, creds: Any) -> bytearray:
        return super()._read_creds_user_nkey(_read_credentials(creds))


def _read_credentials(path: str) -> RawCredentials:
    text = Path(path).read_text("utf-8-sig", "replace")
    if "BEGIN NATS USER JWT" not in text or "END USER NKEY SEED" not in text:
        raise RemitError("bad_config", f"{path} is not a NATS credentials file")
    return RawCredentials(text)


def _header_size(headers: dict[str, Any]) -> int:
    return len("NATS/1.0\r\n\r\n") + sum(len(f"{key}: {value}\r\n".encode()) for key, value in headers.items())


def _forbidden(subject: str) -> RemitError:
    return RemitError("forbidden", f"these NATS credentials are not allowed to use {subject}")
