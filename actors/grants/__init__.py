"""Key grants: work that a zero-knowledge user lends to a named worker, and takes back. Read `issue.py` first."""
