"""MCP servers as sources of tools. Read `source` first: it keeps a `connection` open and builds the `tools`."""
