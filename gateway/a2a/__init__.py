"""Remit as an A2A server, where each mission is an A2A task. Read `handler` first."""
