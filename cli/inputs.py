"""A mission's inputs, from --input and --file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..base.errors import RemitError
from ..base.file_size import MAX_FILE_BYTES, file_too_large
from ..base.json import Json, parse_json
from ..base.json_schema import best_reading
from ..client.files import Sendable, name_of, opened, with_uploads
from .readings import plain_reading, readings

if TYPE_CHECKING:
    from ..broker.deployment import Deployment
    from ..client.over_nats import NatsClient


class CommandLineInputs(dict[str, Any]):
    """A mission's inputs as they read without a schema. `fit_to_schema` reads them again with the agent's."""

    def __init__(self) -> None:
        self.typed: dict[str, str] = {}
        """What was typed for each --input."""


def gather_inputs(pairs: Sequence[str], files: Sequence[str]) -> Json | None:
    inputs, typed = CommandLineInputs(), [*map(_pair, pairs)]
    for name, value in [*((name, plain_reading(text)) for name, text in typed), *map(_file, files)]:
        if name in inputs:
            raise click.UsageError(f"two inputs are named {name!r}")
        inputs[name] = value
    inputs.typed.update(typed)
    return inputs or None


async def fit_to_agent(client: "NatsClient", request: Json) -> Json:
    """Look up the request's agent or skill in the directory, and apply `fit_to_schema`."""
    if not (isinstance(inputs := request.get("inputs"), CommandLineInputs) and inputs.typed):
        return request
    wanted: Json = {"name": request["agent"]} if request.get("agent") else {"skill": request.get("skill")}
    try:
        return fit_to_schema(request, (await client.agents(**wanted))["agents"])
    except RemitError as error:
        if error.code not in ("not_found", "bad_request"):
            raise
        return request  # Its own refusal says more.


def fit_to_schema(request: Json, cards: Sequence[Mapping[str, Any]]) -> Json:
    """Return the request with each --input converted as the input schema of its agent or skill asks."""
    if not isinstance(inputs := request.get("inputs"), CommandLineInputs) or not (
        schema := _schema_for(request, cards)
    ):
        return request
    chosen = {name: best_reading(schema, name, [inputs[name], *readings(text)]) for name, text in inputs.typed.items()}
    return request | {"inputs": inputs | chosen}


async def upload_here(deployment: "Deployment", user: str, request: Json) -> Json:
    """Upload the request's files without the API, for a command that holds the keys itself."""
    from ..broker.stores.uploads import Uploads

    uploads, room = Uploads(deployment.streams, deployment.keys), (await deployment.directory.roster()).require(user)

    async def upload(file: Sendable) -> str:
        with opened(file) as it:
            return (await uploads.receive(user, it.name, it.media_type, it.size, it.pieces(2**18), room.storage_mib)).id

    return request | {"inputs": await with_uploads(request.get("inputs"), upload)}


def _schema_for(request: Json, cards: Sequence[Mapping[str, Any]]) -> Json | None:
    agent, skill = ((request.get(key) or "").strip().casefold() for key in ("agent", "skill"))
    for card in cards:
        skills = {each["name"].casefold(): each["input_schema"] for each in card["skills"]}
        if card["name"].casefold() == agent or (not agent and skill in skills):
            return card["input_schema"] if skills.get(skill) is None else skills[skill]
    return None


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and (name := name.strip())):
        raise click.UsageError(f"--input {text[:80]!r} is not NAME=VALUE")
    if value.lstrip().startswith(("{", "[")):
        try:
            parse_json(value, f"input {name!r}")
        except RemitError as error:
            raise click.UsageError(error.message) from None
    return name, value


def _file(text: str) -> tuple[str, object]:
    name, equals, rest = text.partition("=")
    is_named = bool(equals) and not Path(text).exists()
    path = Path(rest if is_named else text).expanduser()
    try:
        file = _checked(path)
    except OSError as error:
        raise click.UsageError(f"cannot read {path}: {error.strerror}") from None
    return name.strip() if is_named else name_of(path), file


def _checked(path: Path) -> Sendable:
    """The path itself, or a copy of what can be read only once or does not state its size, such as a pipe."""
    if not (path.is_file() and (size := path.stat().st_size)):
        from ..tools.file import File

        try:
            return File.from_path(path)
        except ValueError:
            raise file_too_large(path.name) from None
    if size > MAX_FILE_BYTES:
        raise file_too_large(path.name)
    path.open("rb").close()
    return path
