"""Exports, checkpoints, verification and provenance: the proof of what happened. Start with `verify.py`."""
