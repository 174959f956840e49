"""Models on Azure, Bedrock and Vertex: their addresses, and signing in through each cloud's own library."""
