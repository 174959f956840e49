"""The stored encryption keys, and whose signatures count. Read `keyring.py` first."""
