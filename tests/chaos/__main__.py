"""Runs missions through faults on a real three-node cluster, and checks that nothing was lost or done twice."""

import argparse
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import uvloop
from chaos.faults import FAULTS
from chaos.run import run
from chaos.sabotage import SAFEGUARDS
from chaos.workload import ALL_KINDS

from remit.telemetry.logs import configure_logs

_SHOWN = 40


def main():
    parser = argparse.ArgumentParser("bin/chaos", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=random.randrange(10**6), help="chooses the faults, their targets and lengths")
    add("--missions", type=int, default=500)
    add("--faults", type=int, default=len(FAULTS), dest="count", metavar="FAULTS")
    add("--only", action="append", default=[], choices=FAULTS, metavar="FAULT", help=f"of: {', '.join(FAULTS)}")
    agents = list(dict.fromkeys(kind.agent for kind in ALL_KINDS.values()))
    add("--agent", action="append", choices=agents, metavar="AGENT", help=f"only its missions; of: {', '.join(agents)}")
    add("--without", choices=SAFEGUARDS, help="take this out of the workers; the run must then fail")
    add("--seconds", type=float, default=3600, help="give up after this long (default: 3600)")
    add("--server", dest="binary", default=os.environ.get("REMIT_NATS_SERVER_NEWEST"), help="the nats-server to run")
    options = parser.parse_args()
    chosen = vars(options).pop("agent") or agents
    options.kinds = {name: kind for name, kind in ALL_KINDS.items() if kind.agent in chosen}

    configure_logs(default_level="error")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell has a background job ignore it.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    folder, began = Path(tempfile.mkdtemp(prefix="remit-chaos-")), time.monotonic()
    print(f"Seed {options.seed}, in {folder}", flush=True)
    report = uvloop.run(run(folder, **vars(options), say=partial(print, flush=True)))
    print(f"\nFaults: {_counts(report.faults)}\nEvents: {_counts(report.events)}\nStale replies: {report.stale}\n")
    print(f"Batches hit in flight: {_counts(report.batches_hit) or 0}\n")
    for finding in report.findings[:_SHOWN]:
        print(finding)
    print(
        f"Seed {options.seed}: {report.ended} missions ended, through {report.faults.total()} faults, "
        f"in {time.monotonic() - began:.0f} s. Findings: {len(report.findings)}."
    )
    if report.findings:
        sys.exit(f"The logs, stores, journal and ledger are kept in {folder}")
    shutil.rmtree(folder)


def _counts(counter):
    return ", ".join(f"{name} {count}" for name, count in sorted(counter.items()))


main()
