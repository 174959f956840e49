"""Searching and reading the web: the extra `remit[research]`.

Read `tools` first. It combines `search`, `feeds`, `reading` and `ranking`, which `source` sets up.
"""
