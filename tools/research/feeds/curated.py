"""The addresses of the feeds that the operator chose."""

import re
from pathlib import Path

from ....base.errors import RemitError
from ....base.files import read_bytes
from ....base.text import quoted
from ..settings import ResearchSettings
from .text import decode, typed_address, unescape


def curated(settings: ResearchSettings, folder: Path) -> list[str]:
    for typed in settings.feeds:
        if not typed_address(typed):
            raise RemitError("config", f"research.feeds: {quoted(typed)} is not an http or https address")
    exported = (each for name in settings.opml for each in _in_opml(folder / Path(name.strip()).expanduser()))
    return list(dict.fromkeys(filter(None, map(typed_address, (*settings.feeds, *exported)))))


def _in_opml(path: Path) -> list[str]:
    """The feeds of an OPML file.

    No XML parser is used, since many exports have a bare & or quotation marks in their titles.
    """
    try:
        text = re.sub(r"<!--.*?(?:-->|\Z)", "", decode(read_bytes(path)), flags=re.DOTALL)
    except OSError as error:
        raise RemitError("config", f"research.opml: {path} cannot be read: {error.strerror}") from None
    if not (found := re.findall(r"""\bxmlUrl\s*=\s*(?:"([^"]*)"|'([^']*)')""", text, re.IGNORECASE)):
        raise RemitError("config", f"research.opml: {path} lists no feed; expected OPML with xmlUrl attributes")
    return [unescape(double or single) for double, single in found]
