"""The program in the sandbox: it gives up its rights, hands the worker its folder, and runs the code that it is sent.

Its text is passed to the sandbox's interpreter, which may be an older Python without Remit. So it imports only the
standard library. Its standard input is a socket to the worker.
"""

from __future__ import annotations

import ast
import ctypes
import errno
import hashlib
import importlib.machinery
import io
import json
import linecache
import os
import resource
import site
import socket
import sys
import traceback
import types
from pathlib import Path
from typing import Any

_CODE = "<code>"
_NOBODY = 65534
_THREADS = _OPEN_FILES = 256
_ALLOW, _FAIL_WITH, _MASKED_EQUAL = 0x7FFF0000, 0x00050000, 7
_CLONE_THREAD, _SHARED_AND_ANONYMOUS = 0x10000, 0x21
_FORBIDDEN = (
    # Each further process would have a memory limit of its own.
    "fork vfork",
    # Memory that the limit on address space does not count.
    "memfd_create memfd_secret shmget msgget semget mq_open inotify_init inotify_init1 fanotify_init",
    # What namespaces do not separate: a virtual machine's sockets, and the user's keyrings.
    "socket add_key keyctl request_key syslog",
    "unshare setns mount ptrace process_vm_readv process_vm_writev pidfd_getfd",
    "bpf io_uring_setup perf_event_open userfaultfd",
)


class _Condition(ctypes.Structure):
    _fields_ = (("index", ctypes.c_uint), ("test", ctypes.c_int), ("mask", ctypes.c_uint64), ("value", ctypes.c_uint64))


def _restrict(limits: dict[str, int]) -> None:
    seccomp = ctypes.CDLL("libseccomp.so.2")
    if os.getuid() == 0:  # The kernel does not hold root to a number of threads.
        os.setgroups([])
        os.setgid(_NOBODY)
        os.setuid(_NOBODY)
    for name, wanted in {**limits, "NPROC": _THREADS, "NOFILE": _OPEN_FILES, "CORE": 0}.items():
        kind = getattr(resource, f"RLIMIT_{name}")
        most = resource.getrlimit(kind)[1]
        value = wanted if most == resource.RLIM_INFINITY else min(wanted, most)
        resource.setrlimit(kind, (value, value))

    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(_ALLOW))

    def forbid(call: str, *conditions: _Condition, error: int = errno.EPERM) -> None:
        number = seccomp.seccomp_syscall_resolve_name(call.encode())
        given = (_Condition * len(conditions))(*conditions)
        if seccomp.seccomp_rule_add_array(rules, _FAIL_WITH | error, number, len(conditions), given):
            raise OSError(f"libseccomp cannot forbid {call}; upgrade it")

    for call in " ".join(_FORBIDDEN).split():
        forbid(call)
    forbid("clone", _Condition(0, _MASKED_EQUAL, _CLONE_THREAD, 0))
    forbid("clone3", error=errno.ENOSYS)  # A filter cannot read its flags. The C library then uses clone.
    forbid("mmap", _Condition(3, _MASKED_EQUAL, _SHARED_AND_ANONYMOUS, _SHARED_AND_ANONYMOUS))
    if seccomp.seccomp_load(rules):
        raise OSError("the kernel refused a seccomp filter")


class _Figures:
    """Saves the figures that the code shows or leaves open. It is an import hook, as most code needs no pyplot."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pyplot: Any = None

    def find_spec(self, name: str, path: Any, _target: object = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name == "matplotlib.pyplot" else None
        if spec:
            load = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (load(module), self._attach(module))
        return spec

    def _attach(self, pyplot: Any) -> None:
        savefig = pyplot.Figure.savefig

        def save_and_mark(figure: Any, target: Any = None, *args: Any, **kwargs: Any) -> None:
            savefig(figure, target := kwargs.pop("fname", target), *args, **kwargs)
            if isinstance(target, (str, os.PathLike)) and self._folder in Path(target).resolve().parents:
                figure.is_artifact = True

        def show(*_args: object, **_kwargs: object) -> None:
            self.save_open()

        self._pyplot, pyplot.show, pyplot.Figure.savefig = pyplot, show, save_and_mark
        pyplot.Figure.show = lambda *_args, **_kwargs: None

    def save_open(self) -> None:
        for number in self._pyplot.get_fignums() if self._pyplot else ():
            figure = self._pyplot.figure(number)
            if figure.axes and not getattr(figure, "is_artifact", False):
                figure.savefig(image := io.BytesIO(), format="png", bbox_inches="tight")
                # Named by content, so that the figures of two calls never replace each other.
                name = f"figure-{hashlib.sha256(image.getvalue()).hexdigest()[:8]}.png"
                (self._folder / name).write_bytes(image.getvalue())
            self._pyplot.close(figure)


def _execute(code: str) -> None:
    """Run the code as the main module, and print the value of its last line if that is an expression."""
    linecache.cache[_CODE] = (len(code), None, [f"{line}\n" for line in code.split("\n")], _CODE)
    tree: Any = compile(code, _CODE, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    exec(compile(tree, _CODE, "exec", dont_inherit=True), vars(module))  # noqa: S102
    if last:
        value = eval(compile(ast.Expression(last.value), _CODE, "eval", dont_inherit=True), vars(module))  # noqa: S307
        if value is not None:
            print(repr(value))


def _print_error(error: BaseException) -> None:
    """Print the traceback with only the code's own lines. A library's would cost tokens and tell the model little."""
    pending = [report := traceback.TracebackException.from_exception(error)]
    while pending:
        each = pending.pop()
        each.stack[:] = [frame for frame in each.stack if frame.filename == _CODE]
        pending += filter(None, (each.__cause__, each.__context__))
    print("".join(report.format()), end="", file=sys.__stderr__)


def _main() -> None:
    setup = json.loads(sys.argv.pop())
    _restrict(setup["limits"])
    (folder := Path(setup["folder"])).mkdir()
    os.chdir(folder)
    for packages in setup["packages"]:
        os.listdir(packages)  # If they are closed to this user, say so now.
        site.addsitedir(packages)
    site.setquit()
    with socket.socket(fileno=0) as worker, worker.makefile("rb") as received:
        socket.send_fds(worker, [b"."], [os.open(folder, os.O_RDONLY)])
        code = json.load(received)  # It fails if the worker has died.
    os.open(os.devnull, os.O_RDONLY)  # The new standard input.
    sys.path.append(str(folder))
    sys.meta_path.insert(0, figures := _Figures(folder))
    try:
        try:
            _execute(code)
        except SystemExit as end:
            if end.code:
                raise
        figures.save_open()
    except BaseException as error:
        _print_error(error)
        os._exit(1)


if __name__ == "__main__":
    _main()
