"""The module and tool names that memory uses. A hyphen keeps a module's name apart from any declared module's."""

from ...events.edits import MEMORIES

NOTES = "agent-notes"
GROUP = MEMORIES
READ_NOTES = "read_notes"
