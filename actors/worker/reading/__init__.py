"""Giving a model its task's files: `reader` is the built-in tool. `results` and `attachments` pass on its finds."""
