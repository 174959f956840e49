"""`remit serve`: the API over NATS and HTTP, MCP, A2A and the console. Read `serve` first, then `dispatch`."""
