"""Runs an agent whose own code asks the model and calls the tools. Read `planner.py` first."""
