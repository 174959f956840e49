"""Users' rights, and agents' rules for their tools."""
