"""The commands for a zero-knowledge user's devices and key grants. Read `device_session` first."""
