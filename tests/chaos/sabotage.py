"""Runs `remit` with one safeguard taken out, to show that the checker notices: `-m chaos.sabotage fence worker`."""

import sys


def fence():
    """A commit is stored whatever was appended since its writer last looked."""
    from remit.broker.jetstream.streams import Streams

    conditional = Streams.store_after

    async def store_after(self, subject, data, expected):
        if subject.startswith("remit.log."):
            return await self._write(subject, data, b"")
        return await conditional(self, subject, data, expected)

    Streams.store_after = store_after


def intent():
    """A tool starts although the journal does not say so."""
    from remit.broker.stores.journal import Journal
    from remit.events.types import CallStarted

    whole = Journal.append

    async def append(self, id, head, key, origin, clock, events):
        return await whole(self, id, head, key, origin, clock, [e for e in events if not isinstance(e, CallStarted)])

    Journal.append = append


SAFEGUARDS = {"fence": fence, "intent": intent}

if __name__ == "__main__":
    from remit.cli.main import main

    SAFEGUARDS[sys.argv.pop(1)]()
    main()
