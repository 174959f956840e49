"""Remit as an MCP server, where each tool call is a mission. Read `server` first, then `calls`."""
