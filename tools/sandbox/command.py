"""The bubblewrap command: which of the machine's files a sandbox sees, and which rights it has."""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...base.errors import RemitError
from ...broker.home import Home
from .settings import SandboxSettings

_SCRATCH = "/tmp"  # noqa: S108  It is the sandbox's own.
_SYSTEM = (
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache"),
    *("/usr/share/fonts", "/usr/share/zoneinfo"),
    *("/etc/alternatives", "/etc/matplotlibrc", "/usr/share/matplotlib"),  # For Debian's numpy and matplotlib.
)
_ENVIRONMENT = {
    "HOME": _SCRATCH,
    "LANG": "C.UTF-8",
    "COLUMNS": "200",
    "MPLBACKEND": "agg",
    # Otherwise these reserve address space for each of the machine's cores.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "2",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
_DESCRIBE = """
import json, site, sys
print(json.dumps([sys._base_executable, [sys.base_prefix, sys.base_exec_prefix], site.getsitepackages()]))
"""


class Interpreter(NamedTuple):
    """Where the parts of a Python are. Not its `sys.path`, which may hold a checkout with keys in it."""

    executable: Path
    libraries: list[Path]
    packages: list[Path]


def unavailable(cause: str) -> RemitError:
    return RemitError("config", f"there is no sandbox, so no code runs: {cause}")


def sandbox_command(settings: SandboxSettings, project: Path) -> list[str]:
    """The command that starts `inside.py` in a sandbox. It blocks for a moment. Raises RemitError."""
    if sys.platform != "linux":
        raise unavailable("it needs Linux; run this agent's worker on Linux, or in a virtual machine")
    if (bwrap := shutil.which("bwrap")) is None:
        raise unavailable("bwrap is not on the PATH; install bubblewrap, as with `apt install bubblewrap`")
    python = _describe(project / Path(settings.python).expanduser() if settings.python else Path(sys.executable))
    command = [bwrap, "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    command += [f"--unshare-{kind}" for kind in ("pid", "net", "ipc", "uts", "cgroup-try")]
    # Root could not become another user in a user namespace that holds only root.
    command += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"] if os.getuid() == 0 else ["--unshare-user"]
    command += ["--perms", "1777", "--size", str(settings.disk_mb * 2**20), "--tmpfs", _SCRATCH]
    shown = [*filter(Path.exists, map(Path, _SYSTEM)), python.executable, *python.libraries, *python.packages]
    private = [project, Path(), Home.from_environment().path, Path(tempfile.gettempdir())]
    command += _mounts(shown, private)
    for device in ("/dev/null", "/dev/urandom"):
        command += ["--dir", "/dev", "--dev-bind", device, device]
    # There is no /proc, from which the loader would learn where the interpreter is.
    for name, value in (_ENVIRONMENT | {"LD_ORIGIN_PATH": str(python.executable.parent)}).items():
        command += ["--setenv", name, value]
    # The worker keeps the time. The limit on processor time is for one that is frozen.
    limits = {"AS": settings.memory_mb * 2**20, "CPU": math.ceil(settings.seconds + 5) * (os.cpu_count() or 1)}
    setup = {"folder": f"{_SCRATCH}/files", "packages": [*map(str, python.packages)], "limits": limits}
    program = Path(__file__).with_name("inside.py").read_text()
    command += ["--hostname", "sandbox", "--remount-ro", "/", "--chdir", "/", "--", str(python.executable)]
    return [*command, "-ISBu", "-Xutf8", "-c", program, json.dumps(setup)]


def _describe(python: Path) -> Interpreter:
    try:
        asked = [python.absolute(), "-I", "-c", _DESCRIBE]
        answer = subprocess.run(asked, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=True)
        executable, prefixes, packages = json.loads(answer.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        raise unavailable(f"{python} does not run as Python; correct `python` under [sandbox]") from None

    def real(folders: Sequence[Path]) -> list[Path]:
        return [*dict.fromkeys(each.resolve() for each in folders if each.is_dir())]

    libraries = [Path(prefix, name) for prefix in prefixes for name in ("lib", "lib64")]
    return Interpreter(Path(executable).resolve(), real(libraries), real([*map(Path, packages)]))


def _mounts(shown: Sequence[Path], private: Sequence[Path]) -> Iterator[str]:
    """Show some paths, and cover each private folder that lies inside one. A shown path inside that is shown again."""
    covered: set[Path] = set()
    for secret in (each.resolve() for each in private if each.is_dir()):
        for path in shown:
            if secret == path.resolve():
                raise unavailable(f"it must see {path}, which holds Remit's own files; move those elsewhere")
            if secret.is_relative_to(path.resolve()):
                covered.add(path / secret.relative_to(path.resolve()))
    for path in sorted({*shown, *covered}):
        for parent in reversed(path.parents[:-1]):  # Left to itself, bwrap may make these for root alone.
            yield from ("--dir", str(parent))
        yield from ("--tmpfs", str(path)) if path in covered else ("--ro-bind", str(path), str(path))
    for path in covered:
        yield from ("--remount-ro", str(path))
