"""Remit's agents in Synadia's agent protocol 0.3, so that the agent clients of NATS find and prompt them."""
