"""The `remit` command: the table of all commands, and how an error becomes a message and an exit code.

A command's module is imported only when that command is invoked, so `remit --help` loads no library but click.
"""

import gc
import io
import os
import sys
from collections import UserDict
from importlib import import_module
from typing import Any, NoReturn

import click

from ..base.errors import RemitError
from ..base.imports import import_without
from .invocation import INTERRUPTED, Invocation, client_options
from .terminal.sanitize import as_json, one_line

SECTIONS: dict[str, dict[str, tuple[str, str]]] = {
    "Start here": {
        "init": ("develop.init", "Write a small working remit.toml and tools.py."),
        "run": ("missions.run", "Give an agent a mission, and follow it live."),
        "follow": ("missions.run", "Pick a mission up again, as `run` would go on."),
        "chat": ("missions.chat", "Talk to an agent, which remembers the earlier turns."),
        "schedule": ("data.schedule", "Run missions at set times, or on a trigger."),
    },
    "Decide": {
        "inbox": ("missions.inbox", "List all that waits for you, oldest first."),
        "approve": ("missions.decide", "Let proposed calls go ahead."),
        "reject": ("missions.decide", "Refuse proposed calls."),
        "answer": ("missions.decide", "Answer an agent's question."),
        "top-up": ("missions.decide", "Add to the budget of a mission that waits for more."),
        "retry": ("missions.decide", "Let a failed mission go on from its last good step."),
        "cancel": ("missions.decide", "Cancel a mission, or one of its tasks."),
    },
    "Look": {
        "ls": ("history.ls", "List your missions, newest first."),
        "show": ("history.show", "Show a mission, one of its steps, or save an artifact."),
        "why": ("history.why", "Show what led to a mission's result, or to a record MODULE/ID."),
        "log": ("history.log", "List a mission's events."),
        "audit": ("history.log", "Show who did what, and for whom, across missions."),
        "usage": ("history.usage", "Report spending by day, user, agent and model."),
        "agents": ("history.agents", "List the agents you may use, or show one in full."),
    },
    "Go back": {
        "fork": ("history.fork", "Go on from a step of a mission, as a new mission."),
        "compare": ("history.compare", "Show a fork beside its origin."),
        "replay": ("history.replay", "Check that today's code decides as a recorded mission did."),
        "eval": ("history.evaluate", "Score a change on past missions or a file of cases."),
    },
    "Your data": {
        "records": ("data.records", "Read and edit your to-dos, notes and other records."),
        "memory": ("data.memory", "See and change what agents remember of you."),
        "entities": ("data.entities", "See who and what your research has read about."),
        "providers": ("data.providers", "Use outside search providers, on keys of your own."),
        "connect": ("data.connect", "Sign in to an MCP server in your browser."),
        "undo": ("data.undo", "Take back what a mission wrote."),
        "erase": ("data.erase", "Destroy the key of a mission, a record or a user."),
        "takeout": ("data.takeout", "Write all your data to a JSON file."),
        "device": ("sync.device", "Keep your key on your devices, and off the server."),
        "sync": ("sync.sync", "Exchange this device's changes with the server."),
        "grant": ("sync.grant", "Let a worker read chosen records, for a time."),
    },
    "Operate": {
        "up": ("process.up", "Start everything: a broker, a worker and the API."),
        "worker": ("process.worker", "Run agents."),
        "serve": ("process.serve", "Answer the API on NATS and HTTP, and keep the views."),
        "rebuild": ("admin.rebuild", "Rebuild the views from the journal."),
        "verify": ("admin.verify", "Check every commit's chain, signature and seal."),
        "users": ("admin.users", "List the deployment's users, or change them."),
        "token": ("admin.token", "Print a bearer token for HTTP, or list or revoke tokens."),
    },
    "Build": {
        "tools": ("develop.tools", "List the tools that each agent can use, or call one."),
        "check": ("develop.check", "Test the configuration, broker, models, servers and sandbox."),
        "graph": ("develop.graph", "Draw an agent's workflow."),
    },
    "Connect": {
        "mcp": ("process.mcp", "Be an MCP server on standard input and output."),
    },
    "Back up": {
        "backup": ("admin.backup", "Copy all stored data into a new file."),
        "restore": ("admin.backup", "Put a backup onto an empty broker."),
    },
    "Prove and remove": {
        "export": ("admin.export", "Write one mission to a file that `verify` checks offline."),
        "checkpoint": ("admin.export", "Sign how far the journal has come, to keep elsewhere."),
        "prune": ("admin.prune", "Remove old missions that have ended, for good."),
        "rotate-key": ("admin.rotate_key", "Replace the deployment key."),
    },
}
"""Under each heading of `remit --help`: a command's name, its module, and the first sentence of its docstring."""

_OBJECTS_PER_COLLECTION = 50_000


class _LazyCommands(UserDict[str, Any]):
    """Stores each command's module name, and imports the command when it is looked up."""

    def __getitem__(self, name: str) -> click.Command:
        import_without("structlog", "rich")  # It would load rich for tracebacks, which Remit's logs never show.
        return getattr(import_module(f".{self.data[name]}", __package__), name.replace("-", "_"))


class _SectionedGroup(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:<8}", summary) for name, (_, summary) in commands.items()])


@click.group(
    cls=_SectionedGroup,
    commands=_LazyCommands({name: module for section in SECTIONS.values() for name, (module, _) in section.items()}),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="remit", message="remit %(version)s")
@client_options
def remit() -> None:
    """Run teams of AI agents on your own infrastructure, on the record."""
    gc.freeze()  # The command is loaded by now, and stays. This spares the exit a search through it for garbage.


def main() -> NoReturn:
    # Imports make many objects and little garbage.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    invocation = Invocation()
    try:
        try:
            status = remit.main(prog_name="remit", obj=invocation, standalone_mode=False)
        except RemitError as error:
            if invocation.json:
                print(as_json({"error": {"code": error.code, "message": error.message}}))
            status = _fail(error.message, 1)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "remit"
        status = _fail(f"{error.format_message()} (see `{command} --help`)", error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        status = INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more on its way out, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except Exception as error:
        if os.environ.get("REMIT_LOG_LEVEL", "").strip().lower() == "debug":
            raise
        status = _fail(f"{type(error).__name__}: {error} (REMIT_LOG_LEVEL=debug shows where)", 1)
    sys.exit(status or 0)


def _fail(message: str, status: int) -> int:
    click.echo(f"{click.style('error:', fg='red', bold=True)} {one_line(message)}", err=True)
    return status
