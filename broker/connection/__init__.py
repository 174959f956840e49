"""Finding a NATS server, connecting to it, and checking that it is fit for Remit. Read `connect.py` first."""
