"""The commands for a user's own data: records, memory, schedules, undo and erasure. Read `records` first."""
