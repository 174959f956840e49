"""A real nats-server for one test: JetStream on, loopback only, on a free port."""

import functools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import weakref
from pathlib import Path

from remit.broker.connection.server_fitness import ALLOW_UNSYNCED
from remit.broker.server.binary import find_binary, read_version
from remit.broker.server.logins import jetstream_setting

# These servers do not sync unless asked to: no test cuts the power, and a killed server loses nothing by it.
os.environ[ALLOW_UNSYNCED] = "1"


def default_binary():
    return _binary_for(os.environ.get("REMIT_NATS_SERVER"), os.environ.get("PATH"))


@functools.cache
def _binary_for(*_environment):
    """Finding a server runs it, to read its version."""
    return find_binary().path


@functools.cache
def _buffer_settings(binary):
    """Remit refuses a server that has users' logins and lacks these."""
    return "".join(line for line in jetstream_setting("", "", read_version(binary)).splitlines(True) if "max_" in line)


class NatsServer:
    def __init__(self, folder, binary=None, extra_config="", jetstream=""):
        self.folder = Path(folder).absolute()
        self.binary = os.path.abspath(shutil.which(binary or default_binary()) or binary)
        self.extra_config, self.jetstream = extra_config, jetstream
        self.store = self.folder / "store"
        self.port = None
        self.process = None
        self.version = None
        """As numbers, such as (2, 10, 27), once started."""

    @property
    def url(self):
        return f"nats://127.0.0.1:{self.port}"

    def start(self):
        """Returns once clients are served. A second start keeps the port and the store."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.port is None and sys.platform == "linux":
            self._reserve_port()
        config, log = self.folder / "server.conf", self.folder / "server.log"
        buffers = _buffer_settings(self.binary) if self.extra_config else ""
        config.write_text(
            f'listen: "127.0.0.1:{self.port or -1}"\n'
            f"ports_file_dir: {json.dumps(str(self.folder))}\n"
            f"jetstream {{ store_dir: {json.dumps(str(self.store))}\n{buffers}{self.jetstream} }}\n"
            f"{self.extra_config}\n"
        )
        with log.open("a") as output:
            self.process = subprocess.Popen(
                self.command(config), cwd=self.folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        deadline = time.monotonic() + 30
        while not self._greets():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"nats-server did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.01)
        return self

    def command(self, config):
        return [self.binary, "-c", config]

    def stop(self):
        self._end(signal.SIGINT)

    def kill(self):
        self._end(signal.SIGKILL)

    def restart(self):
        self.stop()
        return self.start()

    def freeze(self):
        """Keeps connections open and answers nothing, like a dead link."""
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def _reserve_port(self):
        """So that no other test is given it while this server is down. Only Linux lets the server bind it too."""
        reserved = socket.socket()
        weakref.finalize(self, reserved.close)
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        self.port = reserved.getsockname()[1]

    def _end(self, how):
        if self.process:
            self.process.send_signal(how)
            self.thaw()
            self.process.wait(30)

    def _greets(self):
        try:
            (ports,) = self.folder.glob(f"*_{self.process.pid}.ports")
            self.port = int(json.loads(ports.read_text())["nats"][0].rpartition(":")[2])
            with socket.create_connection(("127.0.0.1", self.port), 5) as link, link.makefile() as lines:
                info = json.loads(lines.readline().removeprefix("INFO "))
        except (OSError, ValueError, KeyError):
            return False
        self.version = tuple(int(part) for part in info["version"].partition("-")[0].split("."))
        return True
