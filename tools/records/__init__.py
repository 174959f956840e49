"""Modules of records, and their tools."""
