"""What an operator does to stored missions: erasure, retention and restore. Read `erasure.py` first."""
