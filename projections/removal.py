"""Takes a mission out of the views, so that they equal views that never saw it."""

from .spending import Tally
from .store import ViewStore, json_list
from .summary import MissionKey, Summary

_OF_MISSION = "FROM trail INDEXED BY trail_by_mission WHERE mission = ? AND user = ?"


def drop_rows(store: ViewStore, mission: Summary) -> None:
    """Delete a mission's rows, except that in `missions`, which the caller replaces."""
    key = [mission.id, mission.user]
    shown = [number for (number,) in store.rows(f"SELECT number {_OF_MISSION}", key)]
    spent = Tally()
    for data in store.commits(shown).values():
        spent.add_stored(data)
    unsigned = [number for chain in mission.chains.values() for number in chain.unsigned]
    store.rows("DELETE FROM commits WHERE number IN (SELECT value FROM json_each(?))", [json_list(shown + unsigned)])
    store.rows(f"DELETE {_OF_MISSION}", key)
    store.rows("DELETE FROM inboxes WHERE id = ? AND user = ?", key)
    spent.withdraw(store)


def removable(store: ViewStore, before: int) -> list[MissionKey]:
    """List the missions that seem to have ended before that clock, and those whose removal may be incomplete."""
    query = """SELECT user, id FROM missions WHERE CASE
        WHEN state IS NULL THEN json_extract(CAST(summary AS TEXT), '$.removal') = 'begun'
        WHEN state IN ('completed', 'failed', 'canceled', 'rejected') AND created < ?1
        THEN coalesce(json_extract(CAST(summary AS TEXT), '$.updated'), 0) < ?1 END ORDER BY created, user, id"""
    return [(user, id) for user, id in store.rows(query, [before])]
