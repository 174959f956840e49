"""Commits as bytes, and the sealing, signing and identities that protect them."""
