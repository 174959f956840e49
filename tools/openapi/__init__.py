"""HTTP APIs described by OpenAPI, as sources of tools. Read `source` first, then `tool`."""
