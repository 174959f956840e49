"""Help for people who write agents and tools: `init`, `check`, `tools`, `graph` and the pytest plugin.

Read `init` first.
"""
