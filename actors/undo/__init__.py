"""Takes back what a mission wrote. Read `undoing.py` first."""
