"""Web search, through SearXNG or outside providers. Read `searcher` first."""
