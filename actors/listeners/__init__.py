"""Listeners: missions from the messages of subjects and streams that a team already has."""
