"""Agents that run elsewhere and are reached over A2A. Read `planner.py` first."""
