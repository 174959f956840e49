"""Decides what a call may do. Start with `rights.py` for users' rights, and `rules.py` for agents' rules."""
