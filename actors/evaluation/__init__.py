"""Evaluations: cases run on a broker of their own, with tools that answer from the record. Begin at `evaluating.py`."""
