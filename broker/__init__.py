"""Everything that talks to NATS: connecting, streams and subjects, and the stores built on them.

No other folder imports nats-py. Read `deployment.py` first, which opens all the stores, and then `subjects.py`.
"""

from .nats_import import import_nats

import_nats()  # Here, so that it precedes every other import of nats-py.
