"""A fault run of the code agents alone. It is long, since each worker and tool process loads three frameworks."""

import os

import pytest
from chaos.run import run
from chaos.workload import CODE_KINDS

NEWEST = os.environ.get("REMIT_NATS_SERVER_NEWEST")


@pytest.mark.long
@pytest.mark.skipif(not NEWEST, reason="REMIT_NATS_SERVER_NEWEST is not set; bin/test sets it")
@pytest.mark.timeout(600)
async def test_code_agents_keep_the_same_promises(tmp_path):
    only, missions = ["kill_worker", "freeze_worker", "kill_tools", "kill_broker"], 2 * len(CODE_KINDS)
    report = await run(tmp_path, seed=1, missions=missions, count=4, kinds=CODE_KINDS, only=only, binary=NEWEST)
    assert (report.findings, report.ended) == ([], missions)
