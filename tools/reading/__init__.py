"""The built-in tool that reads a task's files and cut results: what a model is told of it, and the parts that it gives.

`actors/worker/reading/` runs it.
"""
