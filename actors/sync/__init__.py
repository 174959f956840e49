"""Zero-knowledge users: their devices, and sync between those and a server. Read `device.py` first."""
