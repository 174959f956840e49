"""Finds the forks of a mission."""

from .projector import decode_summaries
from .store import IS_FORK, ORIGIN, ViewStore
from .summary import MissionKey, Summary

MOST_FORKS = 100


def forks_of(store: ViewStore, key: MissionKey) -> list[Summary]:
    """Return the newest forks that were made of this mission, newest first."""
    query = f"""SELECT summary AS item FROM missions INDEXED BY missions_by_origin
        WHERE user = ? AND {ORIGIN} = ? AND {IS_FORK} ORDER BY created DESC LIMIT {MOST_FORKS}"""  # noqa: S608
    return sorted(decode_summaries(store.json_array(query, key)), key=lambda fork: -fork.created)
