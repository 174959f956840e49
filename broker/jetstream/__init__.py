"""Streams and consumers: storing, reading and taking messages from work queues. Read `streams.py` first."""
