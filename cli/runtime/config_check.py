"""Checking that the workers that are up run the configuration file that a command was given."""

from collections.abc import Sequence

from ...api.agents import AgentReply, WorkerReply
from ...base.errors import TRANSIENT, RemitError
from ...client.over_nats import NatsClient
from ...config.origin import ConfigOrigin, origin_of
from ..invocation import DEFAULT_CONFIG, Invocation
from ..terminal import output


async def compare_with_workers(
    invocation: Invocation, client: NatsClient, agents: Sequence[str], *, refuses: bool
) -> None:
    """Warn if the workers that are up run another or an older configuration. With `refuses`, another one is an error.

    `agents` are those that the command will start, if it knows.
    """
    path, is_named = invocation.config or DEFAULT_CONFIG, invocation.config is not None
    if not (origin := origin_of(path)).version and is_named and refuses:
        invocation.settings(required=True)
    try:
        entries = [entry async for page in client.agents.pages(None) for entry in page["agents"]]
    except RemitError as error:
        if error.code in TRANSIENT and client.broker == "neighbour's":
            raise
        return  # The command's own request meets the same, and knows what to do about it.
    # Beside an embedded broker, a copy is another project: its tools would work on the files of another folder.
    takes_copies = client.broker == "remote"
    if strangers := _run_from_elsewhere(origin, entries, agents, is_named=is_named, takes_copies=takes_copies):
        problem = f"the worker that is up runs {', '.join(strangers[:5])} from another configuration than {path}"
        if refuses:
            how = "leave out --config" if is_named else "run this in another folder"
            raise RemitError(
                "config",
                f"{problem}. To use this file, stop that worker, or set another REMIT_HOME and no NATS_URL; "
                f"to use that worker, {how}",
            )
        _note(problem)
    elif any(each["file"] == origin.file and not _is_current(each, origin) for each in _workers(entries)):
        _note(
            f"a worker that is up has an older version of {path} or of a file that it names. "
            "Restart it; `remit up --reload` picks up edits"
        )


def _run_from_elsewhere(
    origin: ConfigOrigin, entries: list[AgentReply], agents: Sequence[str], *, is_named: bool, takes_copies: bool
) -> list[str]:
    def is_ours(worker: WorkerReply) -> bool:
        return worker["file"] == origin.file or (takes_copies and _is_current(worker, origin))

    # A deployment may have several files, so an agent that this one lacks is foreign only if no worker runs this one.
    is_apart = is_named and not any(map(is_ours, _workers(entries)))
    asked = {name.strip().casefold() for name in agents}
    return [
        entry["name"]
        for entry in entries
        if (not asked or entry["name"].casefold() in asked)
        and (is_apart or entry["name"] in origin.agents)
        and not all(map(is_ours, _workers([entry])))
    ]


def _workers(entries: list[AgentReply]) -> list[WorkerReply]:
    return [worker for entry in entries for worker in entry["workers"] if worker.get("file")]


def _is_current(worker: WorkerReply, origin: ConfigOrigin) -> bool:
    return worker["file_version"] == origin.version


def _note(text: str) -> None:
    output.say(output.line(f"Note: {text}.", "yellow"), stderr=True)
