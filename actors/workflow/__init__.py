"""Runs a workflow as one more kind of agent. Read `planner.py` first."""
