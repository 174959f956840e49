"""Stored keys, signers and tokens."""
