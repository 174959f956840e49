"""Running and configuring nats-server. Read `embedded.py` first."""
