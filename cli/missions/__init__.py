"""The commands that start missions and decide on them. Read `run` first, then `follower`."""
