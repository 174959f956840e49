"""The HTTP port: routes, sign-in and server-sent events."""
