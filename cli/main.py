"""The `remit` command. Only click is imported before a command runs."""

import io
import os
import sys
from typing import NoReturn

import click

from ..base.errors import RemitError
from . import (
    backup_commands,
    chat_commands,
    device_commands,
    mcp_commands,
    memory_commands,
    provider_commands,
    record_commands,
    schedule_commands,
    tool_commands,
    travel_commands,
    undo_commands,
)
from . import care_commands as care
from . import client_commands as client
from . import decision_commands as decide
from . import mission_commands as mission
from . import service_commands as service
from . import user_commands as people
from .invocation import INTERRUPTED, Invocation, client_options
from .sanitize import as_json, one_line

_SECTIONS: dict[str, list[click.Command]] = {
    "Start here": [mission.init, mission.run, mission.follow, *chat_commands.COMMANDS, *schedule_commands.COMMANDS],
    "Decide": [decide.inbox, decide.approve, decide.reject, decide.answer, decide.top_up, decide.retry, decide.cancel],
    "Look": [client.ls, client.show, client.why, client.log, client.audit, client.usage, client.agents],
    "Go back": travel_commands.COMMANDS,
    "Your data": [
        *record_commands.COMMANDS,
        *memory_commands.COMMANDS,
        *provider_commands.COMMANDS,
        *undo_commands.COMMANDS,
        *device_commands.COMMANDS,
    ],
    "Operate": [service.up, service.worker, service.serve, service.rebuild, service.verify, people.users, people.token],
    "Build": [tool_commands.tools, tool_commands.check, tool_commands.graph],
    "Connect": [mcp_commands.mcp],
    "Back up": [backup_commands.backup, backup_commands.restore],
    "Prove and remove": [care.export, care.checkpoint, care.prune, care.rotate_key],
}


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{each.name:<8}", each.get_short_help_str(68)) for each in commands])


@click.group(
    cls=_Commands,
    commands=[command for section in _SECTIONS.values() for command in section],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="remit", message="remit %(version)s")
@client_options
def remit() -> None:
    """Run teams of AI agents on your own infrastructure, on the record."""


def main() -> NoReturn:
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
