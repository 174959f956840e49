"""How long commands take to start: `remit ls` and `run` with Remit up, and the services until they are ready."""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

import psutil

REMIT = (sys.executable, "-m", "remit.cli")
ANY_PORT = ("--http", "127.0.0.1:0")
SERVICES = {"up": (ANY_PORT, "Remit is up"), "serve": (ANY_PORT, "serve ready"), "worker": ((), "worker ready")}


def command(*words):
    """Runs a command to its end, and returns the seconds on the clock and of CPU."""

    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began, before = time.perf_counter(), used()
    subprocess.run([*REMIT, *words], stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return time.perf_counter() - began, used() - before


def start(name):
    options, ready = SERVICES[name]
    process = subprocess.Popen([*REMIT, name, *options], stderr=subprocess.PIPE, text=True)
    if not any(ready in line for line in process.stderr):
        sys.exit(f"remit {name} did not start")
    return process


def stop(process):
    process.terminate()
    process.communicate()


def service(name):
    """Returns the seconds until it is ready, on the clock and of CPU, with that of the processes it started."""
    began, process = time.perf_counter(), start(name)
    try:
        seconds, root = time.perf_counter() - began, psutil.Process(process.pid)
        return seconds, sum(sum(each.cpu_times()[:4]) for each in (root, *root.children(recursive=True)))
    finally:
        stop(process)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds

    def report(title, measure, *words):
        clock, cpu = map(statistics.median, zip(*(measure(*words) for _ in range(rounds)), strict=True))
        print(f"| {title} | {clock:.2f} s | {cpu:.2f} s |", flush=True)

    for name in [name for name in os.environ if name.startswith(("NATS_", "OTEL_"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="remit-benchmark-") as folder:
        os.chdir(folder)
        os.environ.update(REMIT_HOME=f"{folder}/home", XDG_CONFIG_HOME=folder, REMIT_NATS_PORT="0")
        command("init", "--provider", "script")
        print("| Command | Time | CPU |\n|---|---|---|")
        up = start("up")
        try:
            report("`run`, with Remit up", command, "run", "assistant", "Hello.")
            report("`ls`, with Remit up", command, "ls")
            report("`worker`, until ready", service, "worker")
            report("`serve`, until ready", service, "serve")
        finally:
            stop(up)
        report("`up`, until ready", service, "up")
        report("`ls`, with nothing up", command, "ls")


if __name__ == "__main__":
    main()
