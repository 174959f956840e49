"""The commands that look at what has happened: list, show, explain, fork and replay. `ls` is the simplest."""
