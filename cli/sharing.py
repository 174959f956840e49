"""`remit device share` and `remit device fetch`."""

from collections.abc import Sequence
from pathlib import Path

from ..actors.sync import sharing
from ..base.errors import RemitError
from ..broker.deployment import Deployment
from .devices import own_link, tell, with_own_broker
from .invocation import Invocation


def share(invocation: Invocation, paths: Sequence[Path]) -> None:
    user, files = own_link(invocation).user, list[sharing.SharedFile]()
    for path in paths:
        with _inside(path).open("rb") as file:
            files.append(sharing.SharedFile(_inside(path).as_posix(), file.read(sharing.MAX_FILE_BYTES + 1)))

    async def work(deployment: Deployment) -> None:
        for file in files:
            await sharing.share(deployment, user, file)

    with_own_broker(invocation, work)
    tell(
        invocation, {"files": [file.name for file in files]}, "After a sync, `remit device fetch` gets them elsewhere."
    )


def fetch(invocation: Invocation, *, replace: bool) -> None:
    user = own_link(invocation).user
    files = with_own_broker(invocation, lambda deployment: sharing.shared(deployment, user))
    try:
        wanted = {_inside(Path(file.name)): file.content for file in files}
        changed = [path for path, content in wanted.items() if not path.exists() or path.read_bytes() != content]
        if not replace and (differing := [str(path) for path in changed if path.exists()]):
            raise RemitError("conflict", f"these differ here: {', '.join(differing)}; --replace overwrites them")
        for path in changed:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(wanted[path])
    except OSError as error:
        raise RemitError("bad_request", f"cannot write {error.filename}: {error.strerror}") from None
    names = [path.as_posix() for path in changed]
    tell(invocation, {"files": names}, f"Wrote {', '.join(names)}." if names else "Nothing is new.")


def _inside(path: Path) -> Path:
    if not (whole := path.resolve()).is_relative_to(here := Path.cwd().resolve()):
        raise RemitError("bad_request", f"{path} is outside this folder")
    return whole.relative_to(here)
