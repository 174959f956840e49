"""Writing and restoring backups. Read `archive.py` first, for the file's format."""
