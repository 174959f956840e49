"""`remit export`, `checkpoint`, and `verify` of an export."""

import os
from pathlib import Path

from ..base.errors import RemitError
from ..base.json import Json
from ..projections.audit.export_file import verify_export
from ..projections.audit.verify import checkpoint as make_checkpoint
from ..telemetry.logs import configure_logs
from . import output
from .invocation import Invocation
from .maintenance import DIFFERENCE_FOUND, counts, over_journal, show_findings
from .sanitize import as_json
from .session import with_client


def export(invocation: Invocation, out: Path, request: Json) -> int:
    data = with_client(invocation, lambda client: client.document("export", **request))
    if not (found := verify_export(data))["ok"]:
        raise RemitError(
            found["problem"]["code"], f"the export that arrived is unusable: {found['problem']['message']}"
        )
    _write_new(out, data)
    if invocation.json:
        print(as_json(found))
        return 0
    output.say(("✓ ", "green"), output.line(f"Wrote {out}: {counts(found, 'commits', 'tasks', 'blobs')}."))
    output.say("Whoever has the file can read the mission." if found["content"] else "Its content is sealed.")
    output.say(f"Signed by the root {found['root']}")
    return 0


def verify(invocation: Invocation, data: bytes, root: str | None) -> int:
    found = verify_export(data, root)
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


def checkpoint(invocation: Invocation, out: Path) -> int:
    configure_logs(default_level="error")
    found, data = over_journal(invocation, "Verifying", lambda stored, _, report: make_checkpoint(stored, report))
    _write_new(out, data)
    if invocation.json:
        print(as_json(found))
    else:
        show_findings(found)
        left_out = "" if found["ok"] else ", without the tasks that did not verify"
        output.say(output.line(f"Wrote {out}{left_out}. Keep it where the broker's operators cannot change it."))
    return 0 if found["ok"] else DIFFERENCE_FOUND


def _write_new(path: Path, data: bytes) -> None:
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            try:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            except OSError:
                path.unlink()
                raise
    except OSError as error:
        raise RemitError("bad_file", f"cannot write {path}: {error.strerror}") from None
