"""Waiting for `serve` to store a snapshot of a module."""

from remit.broker import subjects

from .team import eventually


async def snapshot_of(deployment, module, user="me", seconds=120):
    async def head():
        found = await deployment.streams.last(subjects.SNAPSHOTS, subjects.snapshot(user, module, "head"))
        return found if found and b'"key"' in found.data else None

    return await eventually(head, seconds)
