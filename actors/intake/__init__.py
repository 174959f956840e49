"""From a published or submitted request to a mission's first commit. Read `intake.py` first."""
