"""`remit rebuild`: build the views anew from the journal."""

import click

from ...projections.rebuild import rebuild as rebuild_views
from ...telemetry.logs import configure_logs
from ..invocation import Invocation, config_option, json_option, pass_invocation
from ..terminal import output
from ..terminal.sanitize import as_json
from .journal_scan import counts, scan_journal


@click.command()
@json_option
@config_option
@pass_invocation
def rebuild(invocation: Invocation) -> None:
    """Rebuild the views from the journal.

    It is safe while `serve` runs.
    """
    configure_logs(default_level="error")
    found = scan_journal(invocation, "Rebuilding", rebuild_views)
    if invocation.json:
        print(as_json(found))
        return
    output.say(("✓ ", "green"), f"Rebuilt the views from {counts(found, 'commits', 'missions')}.")
    if found["damaged"]:
        output.say((f"Damaged missions: {found['damaged']:,}. `remit verify` says where.", "yellow"))
