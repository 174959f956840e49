"""No declared module can have these names, because of their hyphens."""

from ...events.edits import MEMORIES

NOTES = "agent-notes"
GROUP = MEMORIES
READ_NOTES = "read_notes"
