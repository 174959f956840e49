"""From an address to its text. Read `reader` first."""
