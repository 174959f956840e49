"""Runs runtimes on the reference mission in alternating rounds, and prints the medians.

A machine's speed drifts, so each ratio is taken within its round, against the first runtime named.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PEERS = Path(os.environ.get("BENCHMARK_PEERS", HERE / ".peers"))
RESTATE = "@restatedev/restate-server@1.8.1"


def install_peers(name):
    wanted, installed = (HERE / "peers.txt").read_text(), PEERS / "installed.txt"
    if not installed.exists() or installed.read_text() != wanted:
        print(f"Installing the peers into {PEERS}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", PEERS / "venv"], check=True)
        subprocess.run([PEERS / "venv/bin/pip", "install", "--quiet", "-r", HERE / "peers.txt"], check=True)
        installed.write_text(wanted)
    if name != "restate":
        return
    if not (PEERS / "node_modules").exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", PEERS, RESTATE], check=True)
    os.environ["RESTATE_SERVER"] = str(next(PEERS.glob("node_modules/@restatedev/restate-server-*/bin/restate-server")))


def run(name):
    is_ours = name.startswith(("remit", "floor"))
    if not is_ours:
        install_peers(name)
    command = [sys.executable if is_ours else PEERS / "venv/bin/python", HERE / "runtimes" / f"on_{name}.py"]
    result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])
    print(f"  {name}: {result}", file=sys.stderr)
    return result


def ticks():
    """Linux's count of all CPU time so far, and of the part that a virtual machine's host took for others."""
    counts = [int(count) for count in Path("/proc/stat").read_text().split()[1:9]]
    return sum(counts), counts[-1]


def undisturbed_round(names, most_stolen):
    while True:
        before, results = ticks(), {name: run(name) for name in names}
        total, stolen = (now - then for now, then in zip(ticks(), before, strict=True))
        counts = 100 * stolen / total <= most_stolen
        print(f"  the host took {stolen / total:.1%}{'' if counts else ', so this round is repeated'}", file=sys.stderr)
        if counts:
            return results


def print_cpu(rounds):
    if names := [name for name, result in rounds[0].items() if result.get("cpu_ms")]:
        kinds = list(rounds[0][names[0]]["cpu_ms"])
        print(f"\n| CPU for a mission, 64 at once | {' | '.join(kinds)} |\n|---|{'---|' * len(kinds)}")
        for name in names:
            medians = (statistics.median(each[name]["cpu_ms"][kind] for each in rounds) for kind in kinds)
            print(f"| {name} | {' | '.join(f'{median:.1f} ms' for median in medians)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "runtimes", nargs="*", default=["restate", "remit", "remit_cluster", "floor", "dbos", "langgraph"]
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--most-stolen",
        type=float,
        metavar="PERCENT",
        help="on Linux, repeats a round in which a virtual machine's host took more of the CPU time",
    )
    given = parser.parse_args()
    if given.most_stolen is None:
        rounds = [{name: run(name) for name in given.runtimes} for _ in range(given.rounds)]
    else:
        rounds = [undisturbed_round(given.runtimes, given.most_stolen) for _ in range(given.rounds)]
    base = given.runtimes[0]
    print(f"| Runtime | Alone | Against {base} | 64 at once | Against {base} |\n|---|---|---|---|---|")
    for name in given.runtimes:
        cells = []
        for figure, unit in (("alone_ms", " ms"), ("per_second", "/s")):
            ratios = [each[name][figure] / each[base][figure] for each in rounds]
            cells.append(f"{statistics.median(each[name][figure] for each in rounds):.1f}{unit}")
            cells.append(f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
        print(f"| {name} | {' | '.join(cells)} |")
    print_cpu(rounds)


if __name__ == "__main__":
    main()
