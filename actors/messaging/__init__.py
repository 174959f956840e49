"""Commands, the outbox of a task, and their delivery. Read `commands.py` first."""
