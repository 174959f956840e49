"""Commits as bytes, and the sealing, signing and identities that protect them. Start with `commit.py`."""
