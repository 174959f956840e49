"""The reference mission on three nats-servers, each of which syncs its replica of every write."""

import uvloop
from on_remit import main

uvloop.run(main(nodes=3))
