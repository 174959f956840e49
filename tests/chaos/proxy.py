"""A loopback TCP proxy whose connections can be reset, silenced or delayed."""

import asyncio
import collections
import contextlib


class Link:
    """`target()` gives the port to pass connections on to, or None while nothing of ours listens there."""

    def __init__(self, target):
        self.target = target
        self.refuses = False
        self.delay = 0.0
        self.held = set()
        """The directions, "up" and "down", in which nothing moves. What was sent arrives afterwards, as with TCP."""
        self.ends = set()
        self.catch = None

    async def __aenter__(self):
        self._server = await asyncio.get_running_loop().create_server(lambda: _End(self, "up"), "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()

    def cut(self):
        self.refuses = True
        for end in list(self.ends):
            end.transport.abort()

    def catch_batch(self, *, whole):
        """Lets the next batch through, `whole` or without its end, and then holds everything. The future says when."""
        self.catch = (asyncio.get_running_loop().create_future(), whole)
        return self.catch[0]

    def mend(self):
        self.refuses, self.delay, self.held, self.catch = False, 0.0, set(), None
        for end in list(self.ends):
            end.flow()


class _End(asyncio.Protocol):
    def __init__(self, link, direction, other=None):
        self.link, self.direction, self.other = link, direction, other
        self.waiting = collections.deque()
        self.loop = asyncio.get_running_loop()

    def connection_made(self, transport):
        self.transport = transport
        self.link.ends.add(self)
        if self.other:
            self.other.other = self
            self.other.flow()
        else:
            self._dialing = asyncio.create_task(self._dial())

    async def _dial(self):
        if not self.link.refuses and (port := self.link.target()):
            with contextlib.suppress(OSError):
                await self.loop.create_connection(lambda: _End(self.link, "down", self), "127.0.0.1", port)
        if self.other is None:
            self.transport.abort()
        elif self.transport.is_closing():
            self.other.transport.abort()

    def data_received(self, data):
        self.waiting.append((self.loop.time() + self.link.delay, data))
        if self.link.delay:
            self.loop.call_later(self.link.delay + 0.002, self.flow)
        self.flow()

    def flow(self):
        while self.other and self.waiting and self.direction not in self.link.held:
            if self.link.delay and self.waiting[0][0] > self.loop.time():
                return
            at, data = self.waiting.popleft()
            if self.link.catch and self.direction == "up" and (end := data.find(b"Nats-Batch-Commit")) >= 0:
                (caught, whole), self.link.catch, self.link.held = self.link.catch, None, {"up", "down"}
                if not whole:
                    self.waiting.appendleft((at, data[end:]))
                    data = data[:end]
                caught.set_result(None)
            if not self.other.transport.is_closing():
                self.other.transport.write(data)

    def connection_lost(self, _):
        self.link.ends.discard(self)
        if self.other:
            self.other.transport.close()
