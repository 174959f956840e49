"""The tool `run_python`, which runs code that a model wrote under bubblewrap."""
