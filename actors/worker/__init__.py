"""Claiming tasks, and calling models and tools for them."""
