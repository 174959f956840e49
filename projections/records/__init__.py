"""Users' records, opened in memory for lists, searches and histories. Start with `table.py`."""
