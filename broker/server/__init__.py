"""Running and configuring nats-server."""
