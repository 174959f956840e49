"""Modules of records, and their tools. Read `schema` first; `service` does the work for `tools` and the verbs."""
