"""What a command runs on: the event loop, a broker, and the services it starts if none are up.

Read `session` first.
"""
