"""`remit export` and `checkpoint`: signed files that `remit verify` checks later."""

import io
import os
import shutil
import tempfile
from pathlib import Path
from typing import BinaryIO

import click

from ...base.errors import RemitError
from ...base.json import Json
from ...client.long_reply import save_reply
from ...projections.audit.export_file import verify_export
from ...projections.audit.verify import checkpoint as make_checkpoint
from ...telemetry.logs import configure_logs
from ..invocation import DIFFERENCE_FOUND, Invocation, config_option, json_option, pass_invocation
from ..options import client_command, owner_option
from ..runtime.session import with_client
from ..terminal import output
from ..terminal.sanitize import as_json
from .journal_scan import counts, scan_journal, show_findings


def _new_file(_context: click.Context, _option: click.Parameter, path: Path) -> Path:
    if path.exists():
        raise click.BadParameter(f"{path} exists, and is never overwritten")
    if not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {path.parent}")
    return path


_out_option = click.option(
    "--out", type=click.Path(path_type=Path), metavar="FILE", required=True, callback=_new_file, help="A new file."
)


@click.command()
@click.argument("id")
@_out_option
@click.option("--content", is_flag=True, help="Add the data key and the agents' definitions, so that it can be read.")
@owner_option
@client_command
def export(invocation: Invocation, id: str, out: Path, content: bool, owner: str | None) -> int:
    """Write one mission to a file that `verify` checks offline."""
    return _export(invocation, out, {"id": id, "owner": owner, "content": content})


@click.command()
@_out_option
@json_option
@config_option
@pass_invocation
def checkpoint(invocation: Invocation, out: Path) -> int:
    """Sign how far the journal has come, to keep elsewhere.

    `remit verify --checkpoint FILE` then reveals a cut-off tail or a missing mission.
    """
    configure_logs(default_level="error")
    found, data = scan_journal(invocation, "Verifying", lambda stored, _, report: make_checkpoint(stored, report))
    _write_new(out, io.BytesIO(data))
    if invocation.json:
        print(as_json(found))
    else:
        show_findings(found)
        left_out = "" if found["ok"] else ", without the tasks that did not verify"
        output.say(output.line(f"Wrote {out}{left_out}. Keep it where the broker's operators cannot change it."))
    return 0 if found["ok"] else DIFFERENCE_FOUND


def _export(invocation: Invocation, out: Path, request: Json) -> int:
    try:
        with tempfile.TemporaryFile(dir=out.parent) as data:
            with_client(invocation, lambda client: save_reply(client, "export", data, **request))
            if not (found := verify_export(data))["ok"]:
                problem = found["problem"]
                raise RemitError(problem["code"], f"the export that arrived is unusable: {problem['message']}")
            data.seek(0)
            _write_new(out, data)
    except OSError as error:
        raise RemitError("bad_file", f"cannot write {out}: {error.strerror}") from None
    if invocation.json:
        print(as_json(found))
        return 0
    output.say(("✓ ", "green"), output.line(f"Wrote {out}: {counts(found, 'commits', 'tasks', 'blobs')}."))
    output.say("Whoever has the file can read the mission." if found["content"] else "Its content is sealed.")
    output.say(f"Signed by the root {found['root']}")
    return 0


def _write_new(path: Path, data: BinaryIO) -> None:
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            try:
                shutil.copyfileobj(data, file)
                file.flush()
                os.fsync(file.fileno())
            except OSError:
                path.unlink()
                raise
    except OSError as error:
        raise RemitError("bad_file", f"cannot write {path}: {error.strerror}") from None
