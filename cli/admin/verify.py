"""`remit verify`: check the journal, or an exported mission."""

import re
from typing import BinaryIO

import click

from ...base.errors import RemitError
from ...projections.audit.export_file import verify_export
from ...projections.audit.verify import verify as verify_journal
from ...telemetry.logs import configure_logs
from ..invocation import DIFFERENCE_FOUND, Invocation, config_option, json_option, pass_invocation
from ..terminal import output
from ..terminal.sanitize import as_json
from .journal_scan import counts, scan_journal, show_findings

_MAX_CHECKPOINT_BYTES = 256 * 2**20


def _root(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.fullmatch("[0-9a-f]{64}", text := "".join(text.split()).lower()):
        raise click.BadParameter("a root is 64 hexadecimal digits, as `remit verify` prints it")
    return text


@click.command()
@click.argument("file", type=click.File("rb"), required=False)
@click.option("--root", metavar="KEY", callback=_root, help="Accept FILE only if this root signed it.")
@click.option("--checkpoint", type=click.File("rb"), metavar="FILE", help="Also require all that this one names.")
@json_option
@config_option
@pass_invocation
def verify(invocation: Invocation, file: BinaryIO | None, root: str | None, checkpoint: BinaryIO | None) -> int:
    """Check every commit's chain, signature and seal.

    With FILE, it checks that export, and needs no broker and no key. Exits with 3 if it finds damage.
    """
    if checkpoint if file else root:
        raise click.UsageError("--root goes with an export's FILE, and --checkpoint without one")
    configure_logs(default_level="error")
    if file:
        return _verify_file(invocation, file, root)
    return _verify_deployment(invocation, _read_checkpoint(checkpoint) if checkpoint else None)


def _read_checkpoint(file: BinaryIO) -> bytes:
    if len(data := file.read(_MAX_CHECKPOINT_BYTES + 1)) > _MAX_CHECKPOINT_BYTES:
        raise RemitError("too_large", f"the checkpoint is larger than the limit of {_MAX_CHECKPOINT_BYTES >> 20} MiB")
    return data


def _verify_file(invocation: Invocation, file: BinaryIO, root: str | None) -> int:
    found = verify_export(file, root)
    if invocation.json:
        print(as_json(found))
    elif not found["ok"]:
        output.say(("✗ ", "red"), output.line(f"The export did not verify: {found['problem']['message']}"))
    else:
        about = f"mission {found['mission']} of {found['user']}, {counts(found, 'commits', 'tasks', 'blobs')}"
        output.say(("✓ ", "green"), output.line(f"The export is intact: {about}."))
        output.say(f"Signed by the {'pinned ' if found['pinned'] else ''}root {found['root']}")
        if not found["pinned"]:
            advice = "Get the deployment's root from its operator, and give it as --root."
            output.say((f"The root is not pinned, so anyone could have made this file. {advice}", "yellow"))
    return 0 if found["ok"] else DIFFERENCE_FOUND


def _verify_deployment(invocation: Invocation, checkpoint: bytes | None) -> int:
    found = scan_journal(invocation, "Verifying", lambda stored, _, report: verify_journal(stored, report, checkpoint))
    if invocation.json:
        print(as_json(found))
    else:
        show_findings(found)
    return 0 if found["ok"] else DIFFERENCE_FOUND
