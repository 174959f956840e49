"""The commands that keep running: `up`, `worker`, `serve` and `mcp`. Read `up` first."""
