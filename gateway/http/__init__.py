"""The HTTP port: its routes, sign-in and server-sent events. Read `access` first, then `api`."""
