"""One module for each kind of stored data. The journal is the first to read."""
