"""MCP servers that each user signs in to. `accounts` keeps the tokens, and `source` makes the calls with them."""
