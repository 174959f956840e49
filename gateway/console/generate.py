"""Writes the console's files that follow from the declarations in `api`.

Run `python -m remit.gateway.console.generate` after changing a verb, and commit the result.
"""

import json
from pathlib import Path

from ...api.catalog import VERBS
from ...api.schema import REFERENCE, ReplySchemas
from ...base.errors import OUTCOME_UNKNOWN, TRANSIENT
from ...base.json import Json
from ..http.openapi import document

_FOLDER = Path(__file__).with_name("static") / "lib"
_HEADER = "// Generated from api/ by `python -m remit.gateway.console.generate`. Do not edit.\n"
_SIMPLE = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"}


def generated_files() -> dict[Path, str]:
    return {_FOLDER / "types.d.ts": _types(), _FOLDER / "verbs.js": _constants()}


def _constants() -> str:
    keyed = [name for name, verb in VERBS.items() if verb.keyed]
    lists = {"KEYED_VERBS": keyed, "TRANSIENT": TRANSIENT, "OUTCOME_UNKNOWN": OUTCOME_UNKNOWN}
    return "\n".join([_HEADER, *(f"export const {name} = {json.dumps(each)};" for name, each in lists.items()), ""])


def _types() -> str:
    lines, replies = [_HEADER, "/** Each verb's request, and its reply once any chunks are joined. */"], ReplySchemas()
    lines.append("export interface Verbs {")
    for name, verb in VERBS.items():
        reply = "Blob" if verb.reply is bytes else _type(replies.of_reply(verb))
        lines += [f"  /** {verb.summary} */", f"  {name}: {{ request: {verb.request.__name__}; reply: {reply} }};"]
    lines.append("}")
    for name, schema in sorted(document()["components"]["schemas"].items()):
        lines += ["", f"/** {' '.join(schema.get('description', name).split())} */", f"export interface {name} {{"]
        for key, value in schema["properties"].items():
            lines.append(f"  {key}{'' if key in schema['required'] else '?'}: {_type(value)};")
        lines += ["  [key: string]: any;", "}"] if schema.get("additionalProperties") else ["}"]
    return "\n".join([*lines, ""])


def _type(schema: Json) -> str:
    """The TypeScript for a JSON Schema."""
    match schema:
        case {"$ref": reference}:
            return reference.removeprefix(REFERENCE)
        case {"anyOf": members}:
            return " | ".join(dict.fromkeys(map(_type, members)))
        case {"enum": values}:
            return " | ".join(map(json.dumps, values))
        case {"type": "array"}:
            return f"Array<{_type(schema.get('items', {}))}>"
        case {"type": "object"}:
            return f"Record<string, {_type(schema.get('additionalProperties', {}))}>"
        case {"type": name}:
            return _SIMPLE[name]
        case _:
            return "any"


if __name__ == "__main__":
    for file, text in generated_files().items():
        file.write_text(text)
