"""Telling others what waits, ends or fails: programs by a signed webhook, and people by mail or chat."""
