"""Exports, checkpoints, verification and provenance."""
