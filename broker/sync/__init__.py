"""What devices and grants keep on a broker. Read `sync_state.py` first."""
