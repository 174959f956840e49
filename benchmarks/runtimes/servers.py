"""The peers' own servers, on loopback and in a temporary folder."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

_PORTS = iter(range(20_000 + os.getpid() % 10_000, 32_000))
"""Below those that the system gives to outgoing connections, one of which could take a port before its server does."""


def free_port():
    for port in _PORTS:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


@contextlib.contextmanager
def server(command, port, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            while True:
                assert process.poll() is None, f"{command[0]} did not start"
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield
        finally:
            process.send_signal(2)


@contextlib.contextmanager
def postgres():
    """Gives its URL. Its defaults sync each commit."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs, port = Path(found).parent, free_port()
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        make = [programs / "initdb", "-D", folder, "-U", "bench", "-A", "trust", "-E", "UTF8"]
        subprocess.run(make, user=user, cwd=folder, check=True, capture_output=True)
        start = [programs / "postgres", "-D", folder, "-h", "127.0.0.1", "-p", str(port), "-k", folder]
        with server(start, port, user=user, cwd=folder):
            time.sleep(1)
            yield f"postgresql://bench@127.0.0.1:{port}/postgres"
