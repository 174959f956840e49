"""One module for each kind of stored data. Read `journal.py` first."""
