"""Workflows as their authors declare them; `actors/workflow` runs them. Read `graph` first."""
