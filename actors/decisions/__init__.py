"""Pure functions from a task's state to its next events. Policy is applied in `calls`."""
