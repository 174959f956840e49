"""Missions that start by themselves: at a time, or on a trigger. Read `records.py` first, then `alarms.py`."""
