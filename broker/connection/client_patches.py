"""nats-py's client, changed where a publisher, a server error or a dead link would end it for good.

These overrides reach into nats-py's private methods, so the project allows only the minor version they were tested on.
Above each is the defect in nats-py, and the test in tests/broker/test_connection.py that fails without it.
"""

import asyncio
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from nats import errors
from nats.aio.client import Client, RawCredentials, Srv
from nats.aio.msg import Msg
from nats.protocol import parser

from ...base.errors import RemitError
from ...base.files import read_text
from .address import ServerAddress
from .fast_requests import FastClient
from .subscriptions import MessageHandler, Subscription, as_unreachable

# Defect: its patterns split at a form feed or vertical tab, which the server lets into a subject. The line is then
# misread: the connection drops, or the message goes to another subscription.
# Test: test_an_odd_message_arrives_and_breaks_nothing
_ARGUMENTS = rb" +([^ \r\n]+) +(\d+) +(([^ \r\n]+) +)?"
parser.MSG_RE = re.compile(rb"\AMSG" + _ARGUMENTS + rb"(\d+)\r\n")
parser.HMSG_RE = re.compile(rb"\AHMSG" + _ARGUMENTS + rb"(\d+) +(\d+)\r\n")

_VIOLATION = re.compile(r'permissions violation for (publish|subscription) to "(.*?)"')
_CLOSE_SECONDS = 2


class Connection(FastClient):
    """A connection to NATS that survives bad messages, server errors and dead links.

    Of what it inherits from nats-py, other folders use only `is_connected`, `is_closed`, `max_payload` and `close`.
    A request that the broker's permissions refuse raises RemitError "forbidden" instead of timing out.
    """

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

    @property
    def reconnects(self) -> int:
        """How often it has reconnected. A change means that announcements may have been missed."""
        return self.stats["reconnects"]

    async def receive(self, subject: str, handle: MessageHandler, *, group: str = "") -> Subscription:
        """Subscribes `handle`, which gets one message at a time. Raises RemitError "unreachable".

        Of the subscribers that share a `group`, only one gets each message.
        """
        with as_unreachable():
            return Subscription(await self.subscribe(subject, group, handle))

    async def flush_and_close(self) -> None:
        """Gives unsent messages a second to arrive, since each lost acknowledgement costs a lease period."""
        if self.is_connected:
            with suppress(errors.Error, TimeoutError):
                await self.flush(1)
        await self.close()

    # Messages

    # Defect: it raises on a subject that is not UTF-8, and takes a publisher's Status header on a stored message for
    # the server's.
    # Test: test_an_odd_message_arrives_and_breaks_nothing, test_a_stored_message_cannot_pass_for_a_server_status
    def _build_message(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: dict[str, str] | None
    ) -> Msg:
        if headers and reply.startswith(b"$JS.ACK."):
            headers.pop("Status", None)
        return self.msg_class(
            _client=self,
            subject=subject.decode(errors="replace"),
            reply=reply.decode(errors="replace"),
            data=data,
            headers=headers,
            _sid=sid,
        )

    # Defect: malformed headers raise in the read loop, which ends it.
    # Test: test_an_odd_message_arrives_and_breaks_nothing
    async def _process_headers(self, headers: bytes | None) -> dict[str, str] | None:
        try:
            return await super()._process_headers(headers)
        except (IndexError, UnicodeDecodeError):
            return None

    # Defect: it leaves headers out of the size limit. The server counts them, and hangs up on whoever exceeds it.
    # Test: test_headers_count_towards_the_size_limit
    async def _send_publish(
        self, subject: str, reply: str, payload: bytes, payload_size: int, headers: dict[str, Any] | None
    ) -> None:
        if headers is not None and payload_size + _header_size(headers) > self._max_payload:
            raise errors.MaxPayloadError
        if reply and (answer := self._resp_map.get(reply.rpartition(".")[2])):
            if self._inbox_refused:
                answer.set_exception(self._no_replies())
                return
            self._requests[answer] = subject
        await super()._send_publish(subject, reply, payload, payload_size, headers)

    # Errors from the server

    # Defect: a request that permissions refuse only times out, and most other errors close the connection for good. The
    # server hangs up by itself where it must, which leads to a reconnect.
    # Test: test_what_permissions_refuse_is_forbidden_and_the_connection_lasts, test_a_refused_inbox_names_the_setting
    async def _process_err(self, err_msg: str) -> None:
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
        advice = "if they are a user's, name that user with --user or REMIT_USER; else set the context's inbox_prefix"
        return RemitError("forbidden", f"these NATS credentials are not allowed replies on {inbox}; {advice}")

    # Connecting and reconnecting

    # Defect: it retries the first connection even with reconnecting off, so that fails late and without its cause.
    # Test: test_the_first_connection_is_tried_once
    async def _select_next_server(self) -> None:
        if self._established:
            await super()._select_next_server()
            return
        await self._connect_to_server(self._server_pool[0])
        self._current_server = self._server_pool[0]

    # Defect: the cancellation that close() sends can get lost in a timeout, so a closed client reconnects.
    # Test: test_a_closed_client_opens_no_socket
    async def _connect_to_server(self, s: Srv) -> None:
        if self._ended:
            raise asyncio.CancelledError
        await super()._connect_to_server(s)

    # Defect: only its own errors in a handshake are sure to lead to another attempt, and it takes a hang-up during the
    # handshake for success.
    # Test: test_a_failed_handshake_leads_to_another_attempt
    async def _process_connect_init(self) -> None:
        self._inbox_refused = False
        try:
            await super()._process_connect_init()
        except Exception as error:
            if not self._established or isinstance(error, errors.Error):
                raise
            raise errors.Error(f"handshake failed: {type(error).__name__}") from error
        if not self.is_connected:
            for task in (self._reading_task, self._ping_interval_task, self._flusher_task):
                if task:
                    task.cancel()
            raise errors.UnexpectedEOF

    # Defect: an unexpected error ends the read loop, and leaves a client that seems connected but receives nothing.
    # Test: test_a_read_loop_that_dies_leads_to_a_reconnect
    async def _read_loop(self) -> None:
        await super()._read_loop()
        task = asyncio.current_task()
        if task and task is self._reading_task and not task.cancelling():
            await self.force_reconnect()  # Does nothing unless the loop died on a connection that seems healthy.

    # Defect: before it reconnects, it waits until the old socket's unsent bytes are taken.
    # Test: test_reconnecting_does_not_wait_for_unsent_bytes
    async def _attempt_reconnect(self) -> None:
        self._abort_socket()
        await super()._attempt_reconnect()

    # Defect: closing waits until unsent bytes are taken, and stops halfway if the link breaks under them.
    # Test: test_closing_does_not_wait_for_a_silent_link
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

    # Credentials

    # Defect: it spins without end on a file that lacks its markers, and misreads CRLF.
    # Test: test_an_unusable_credentials_file_is_named
    def _read_creds_user_jwt(self, creds: Any) -> bytearray:
        return super()._read_creds_user_jwt(_read_credentials(creds))

    def _read_creds_user_nkey(self, creds: Any) -> bytearray:
        return super()._read_creds_user_nkey(_read_credentials(creds))


def _read_credentials(path: str) -> RawCredentials:
    text = read_text(Path(path), errors="replace")
    if "BEGIN NATS USER JWT" not in text or "END USER NKEY SEED" not in text:
        raise RemitError("bad_config", f"{path} is not a NATS credentials file")
    return RawCredentials(text)


def _header_size(headers: dict[str, Any]) -> int:
    return len("NATS/1.0\r\n\r\n") + sum(len(f"{key}: {value}\r\n".encode()) for key, value in headers.items())


def _forbidden(subject: str) -> RemitError:
    return RemitError("forbidden", f"these NATS credentials are not allowed to use {subject}")
