"""Chooses the past missions of an evaluation, and gives each case its recording."""

from collections.abc import Sequence
from dataclasses import replace

from ...base.errors import RemitError
from ...client.base import ApiClient
from ...config.settings import Settings
from .cases import Case
from .recordings import Recordings


async def with_recordings(client: ApiClient, owner: str | None, cases: Sequence[Case]) -> list[Case]:
    """Fetch the missions that cases name. Raises RemitError for one that cannot be used, since it was asked for."""
    recordings = Recordings(client, owner)
    return [await _recorded(recordings, case) if case.mission else case for case in cases]


async def latest_missions(
    client: ApiClient, owner: str | None, settings: Settings, agent: str | None, count: int
) -> list[Case]:
    """Return the newest missions that can be cases: those of `agent`, or else of any agent that is configured."""
    recordings, found = Recordings(client, owner), list[Case]()
    async for page in client.list.pages(None, owner=owner, agent=agent):
        for mission in page["missions"]:
            is_known = agent or mission["agent"] in settings.agents
            if not is_known or mission["state"] not in ("completed", "failed") or "erased" in mission:
                continue
            try:
                found.append(await _recorded(recordings, Case(mission["id"], mission=mission["id"])))
            except RemitError as error:
                if error.code not in ("not_found", "conflict"):
                    raise
            if len(found) == count:
                return found
    return found


async def _recorded(recordings: Recordings, case: Case) -> Case:
    recording = await recordings.with_earlier_turns(case.mission)
    if why := recording.why_unfit():
        raise RemitError("conflict", f"mission {case.mission} cannot be evaluated: {why}")
    start = recording.start
    given = {"objective": start.content.objective, "inputs": start.content.inputs}
    return replace(case, agent=case.agent or start.agent, recording=recording, **given)
