"""Writing and restoring archives."""
