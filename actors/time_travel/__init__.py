"""Going back in a mission: its state at a step, forks, and replay. Read `record.py` first."""
