"""A task's inputs: any JSON, in which `{"file": ...}` stands for a file."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ...api.uploads import MAX_FILES, UploadedFile
from ...base.errors import RemitError, suggestion
from ...base.json_schema import violation
from ...base.text import quoted
from ...events.content import Peer
from ...events.definition import Card
from ...events.values import FileRef
from ...tools.context import File
from .builtin_tools import Words, read_as

__all__ = ["MAX_FILES", "by_content", "check_inputs", "extract_files", "files_named_in", "uploads_in"]


class _GivenFile(Struct, forbid_unknown_fields=True):
    name: Words
    text: str | None = None
    base64: str | None = None
    media_type: str = ""


class _GivenUpload(Struct, forbid_unknown_fields=True):
    upload: str
    name: Words | None = None
    media_type: str = ""
    # The rest of an upload's reply, which can so be passed on as it is.
    size: int | None = None
    next: int | None = None
    sha256: str | None = None


def check_inputs(agent: Card | Peer, skill: str, inputs: Any) -> None:
    """Raise unless the inputs fit the agent's schema. A skill's own schema takes its place."""
    skills = {found.name: found.input_schema for found in agent.skills}
    if skill and skill not in skills:
        raise RemitError("unknown_skill", f"{agent.name} has no skill {quoted(skill)}; {suggestion(skill, skills)}")
    schema = agent.input_schema if skills.get(skill) is None else skills[skill]
    if schema is not None and (problem := violation(schema, {} if inputs is None else inputs)):
        raise RemitError("bad_inputs", f"the inputs do not fit the schema of {skill or agent.name}: {problem}")


def uploads_in(inputs: Any) -> list[str]:
    """The ids of the uploads that the inputs name, each once."""
    ids: dict[str, None] = {}
    _map_files(inputs, lambda found: (given := _upload_in(found)) and ids.setdefault(given.upload))
    if len(ids) > MAX_FILES:
        raise RemitError("too_large", f"the inputs hold more than {MAX_FILES} files")
    return list(ids)


def by_content(inputs: Any, uploads: Mapping[str, UploadedFile]) -> Any:
    """The inputs with each upload's id replaced by what it holds, which stays the same when a file is sent again."""
    if not uploads:
        return inputs
    return _map_files(inputs, lambda found: _uploaded(given, uploads) if (given := _upload_in(found)) else found)


def extract_files(inputs: Any, uploads: Mapping[str, UploadedFile] = {}) -> tuple[Any, list[File | UploadedFile]]:
    """The inputs with each file's content or upload replaced by its name, and the files."""
    files: dict[str, File | UploadedFile] = {}

    def extract(found: Any) -> Any:
        if not isinstance(found, dict):
            return found
        if given := _upload_in(found):
            file = _uploaded(given, uploads)
        else:
            file = _read_file(read_as(_GivenFile, found, "bad_inputs", "a file in the inputs"))
        if files.setdefault(file.name, file) != file:
            raise RemitError("bad_inputs", f"two different files in the inputs are named {quoted(file.name)}")
        if len(files) > MAX_FILES:
            raise RemitError("too_large", f"the inputs hold more than {MAX_FILES} files")
        return file.name

    return _map_files(inputs, extract), list(files.values())


def files_named_in(inputs: Any, available: Mapping[str, FileRef]) -> tuple[FileRef, ...]:
    named: dict[str, FileRef] = {}

    def look_up(name: Any) -> Any:
        # Where a task has no files, {"file": "a.csv"} is plain data, such as a path for one of the child's tools.
        if isinstance(name, str) and available:
            if name not in available:
                raise RemitError("bad_inputs", f"you have no file {quoted(name)}; {suggestion(name, available)}")
            named[name] = available[name]
        return name

    _map_files(inputs, look_up)
    return tuple(named.values())


def _map_files(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, list):
        return [_map_files(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: change(item) if _is_file(key, item) else _map_files(item, change) for key, item in value.items()}


def _is_file(key: str, item: Any) -> bool:
    """An input may itself be called "file", and then holds one."""
    return key == "file" and not (isinstance(item, dict) and item.keys() == {"file"})


def _upload_in(found: Any) -> _GivenUpload | None:
    if not (isinstance(found, dict) and "upload" in found):
        return None
    given = read_as(_GivenUpload, found, "bad_inputs", "an upload in the inputs")
    return replace(given, upload=given.upload.strip())


def _uploaded(given: _GivenUpload, uploads: Mapping[str, UploadedFile]) -> UploadedFile:
    if (file := uploads.get(given.upload)) is None:
        raise RemitError("bad_inputs", "an upload serves one mission; here a file needs its 'text' or 'base64'")
    if given.size not in (None, file.size) or given.sha256 not in (None, file.sha256):
        raise RemitError("bad_inputs", f"the upload {quoted(given.upload)} has another size or hash than is stated")
    return replace(file, name=(given.name or file.name).strip(), media_type=given.media_type or file.media_type)


def _read_file(given: _GivenFile) -> File:
    name = given.name.strip()
    if given.text is not None and given.base64 is None:
        return File(name, given.text, given.media_type)
    if given.base64 is not None and given.text is None:
        content = read_as(bytes, "".join(given.base64.split()), "bad_inputs", f"the file {quoted(name)}")
        return File(name, content, given.media_type)
    raise RemitError("bad_inputs", f"the file {quoted(name)} needs either 'text' or 'base64', or else an 'upload'")
