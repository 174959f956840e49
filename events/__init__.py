"""What the journal stores and what it means: event types, commits, and the fold from events to state.

Start with `types.py`, then `task.py` and `fold.py`. Nothing here does I/O. Internal.
"""
