"""Claims tasks, and makes their model calls and tool calls. Read `worker.py` first, then `task_runner.py`."""
