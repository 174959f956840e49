"""Pure functions from a task's state to its next events: they do no I/O and read no clock.

Read `agent_loop.py` first. Rights and policy are applied in `calls.py`.
"""
