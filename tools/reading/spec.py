"""The reading tool as a model is told of it."""

from collections.abc import Container
from itertools import chain, count

from ...events.reading import READERS
from ...events.values import ToolSpec

_DESCRIPTION = (
    "Read one of your files, or the rest of a result that was cut. Documents and tables come as text, a part at a "
    "time, and images are shown to you. To find something in a long one, search it."
)
_PARAMETERS = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "start": {"type": "integer", "minimum": 0, "description": "The position to go on from, in characters."},
        "pages": {"type": "string", "description": "Of a PDF or a TIFF, such as 3 or 3-5."},
        "search": {"type": "string", "maxLength": 500, "description": "Gives the lines that hold these very words."},
    },
    "required": ["name"],
    "additionalProperties": False,
}


def reader_spec(taken: Container[str]) -> ToolSpec:
    """Return the tool under a name that no other tool has."""
    names = chain(READERS, (f"{READERS[-1]}_{number}" for number in count(2)))
    return ToolSpec(next(name for name in names if name not in taken), _DESCRIPTION, _PARAMETERS)
