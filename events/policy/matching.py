"""Matches a text against a rule: narrowly where a match lets a call through, and widely where a match stops it."""

import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from urllib.parse import unquote

from ...base.text import normalized
from .addresses import looks_like_host

_URL = re.compile(r"(?:([^/:?#\\]*)://)?([^/?#\\]*)(.*)", re.DOTALL)
_URL_PATTERN = re.compile(r"(?:([^/:]*)://)?([^/]*)(.*)", re.DOTALL)
_AUTHORITY = re.compile(r"(?:([^@]*)@)?([\w.*?-]*|\[[\w:.*]*\])(?::([\d*?]*))?")
_UP = re.compile(r"""(?<![^/\\\s:='"])\.\.(?![^./\\\s;?#'"])""")
_ANOTHER_URL = re.compile(r"\s|[,;|](?:[\w+.-]*+:?//|[\w-]++(?:\.[\w-]++)++/)")
_ANOTHER_THING = re.compile(r"[,;|`<>]|\$[({]|&&|://|\s[/\\~$]|\s[a-zA-Z]:[/\\]")
_ANOTHER_COMMAND = re.compile(r"[;|&`<>]|\$[({]")
_NOT_IN_EMAIL = re.compile(r"""[\s@,;:<>()\[\]"\\/%!?#|]""")
_HIDDEN = ("Cc", "Cf", "Cs", "Zl", "Zp")
_DECODINGS = 4


def fits_as_one(text: str, pattern: str) -> bool:
    """Whether the text fits, and no wildcard stands for a second thing, a way out of a folder, or another host."""
    if not fnmatchcase(text, pattern):
        return False
    if text == pattern or not pattern.strip("*"):
        return True
    if _hidden(text) > _hidden(pattern):
        return False
    if _is_url(pattern):
        return _fits_url(text, pattern)
    if "@" in pattern and not re.search(r"[/\\ ]", pattern):
        return _fits_email(text, pattern)
    return _fits_path_or_words(text, pattern)


def readings(text: str, wanted: str) -> Iterator[str]:
    """Yield all that a tool might take the text for, folded.

    Spaces separate things only where `wanted` is an address or a path.
    """
    is_place = re.search(r"[@/\\.]", wanted) is not None
    for form in {folded(text), folded(_decoded(text))}:
        parts = {form, *re.split(r"[,;|\r\n\0]", form)}
        if is_place:
            parts.update(re.split(r"""[\s,;|\0<>()\[\]"']""", form), re.split(r"[\s,;<>:]", form))
            parts.add(re.sub(r"""\([^()]*\)|[\s"]""", "", form))
        for part in parts:
            yield (part := part.strip())
            if is_place and part:
                yield from _spellings(part)


def may_lead_to(text: str, wanted: str) -> bool:
    """Whether it is a path that climbs out of a folder which the rule does not know, and so may end at `wanted`."""
    path = posixpath.normpath(_decoded(text).strip().replace("\\", "/"))
    return re.search(r"[/\\]", wanted) is not None and "://" not in wanted and path.split("/")[0] == ".."


def folded(text: str) -> str:
    """Drop letter case, surrounding spaces, invisible characters and other forms of the same character."""
    if not text.isascii():
        text = normalized(text).replace("。", ".")
        text = "".join(each for each in text if unicodedata.category(each) != "Cf")
    return text.strip().casefold()


def _spellings(part: str) -> Iterator[str]:
    yield re.sub(r"\+[^@+]*@", "@", part.rstrip("."))
    slashed = part.replace("\\", "/")
    for path in (_normal(slashed), _normal(slashed).rstrip(". ")):
        yield from (path, f"{path}/", path.replace("/", "\\"))
    scheme, authority, rest = _parts(_URL, re.sub(r"^(https?):/*", r"\1://", slashed))
    host = re.sub(r":(?:80|443|)$", "", authority.rpartition("@")[2]).rstrip(".")
    if scheme or (rest and looks_like_host(host.partition(":")[0])):
        path = _normal(re.split(r"[?#]", rest)[0] or "/").removesuffix("/")
        for start in {"", "http://", "https://", f"{scheme}://"}:
            for name in {host, host.partition(":")[0]}:
                yield from (start + name + end for end in ("", rest, path, f"{path}/"))


def _normal(path: str) -> str:
    return posixpath.normpath(re.sub(r"^/+", "/", path))


def _is_url(pattern: str) -> bool:
    scheme, authority, _ = _parts(_URL_PATTERN, pattern)
    host = authority.partition(":")[0].rstrip("*")
    is_host = looks_like_host(host) or re.fullmatch(r"\d+\.[\d.*]+|localhost", host) is not None
    return " " not in pattern and bool(scheme or (is_host and "@" not in authority and _AUTHORITY.fullmatch(authority)))


def _fits_url(text: str, pattern: str) -> bool:
    """Match a URL part by part, so that no wildcard reaches from one part into the next."""
    scheme, authority, rest = _parts(_URL, text)
    wanted_scheme, wanted_authority, wanted_rest = _parts(_URL_PATTERN, pattern)
    found, wanted = _AUTHORITY.fullmatch(authority), _AUTHORITY.fullmatch(wanted_authority)
    if not (found and wanted and fnmatchcase(scheme, wanted_scheme or "*")) or _ANOTHER_URL.search(text):
        return False
    if found[1] is not None and not wanted_scheme and not scheme and not rest:
        return _fits_email(text, f"*@{wanted_authority}")
    is_open = not wanted_rest and wanted_authority.endswith("*")
    has_user = (found[1] is None) == (wanted[1] is None) and fnmatchcase(found[1] or "", wanted[1] or "")
    has_port = wanted[2].endswith("*") or fnmatchcase(found[3] or "", wanted[3] or "")
    path = re.split(r"[?#]", rest)[0]
    has_rest = is_open or fnmatchcase(rest if re.search(r"[?#]", wanted_rest) else path, wanted_rest)
    stays = "\\" not in _decoded(path) and _stays(path, wanted_rest)
    return has_user and _fits_host(found[2], wanted[2]) and has_port and has_rest and stays


def _fits_host(host: str, pattern: str) -> bool:
    """A wildcard that touches a name stands for whole labels before it, and for nothing after it."""
    if normalized(host) != host:
        return False
    if re.fullmatch(r"\d[\d.*?]*", pattern):
        pattern = pattern.rstrip("*") if re.fullmatch(r"(?:\d+\.){3}\d+\*", pattern) else pattern
        return re.fullmatch(r"[\d.]+", host) is not None and fnmatchcase(host, pattern)
    if looks_like_host(bare := pattern.rstrip("*")) or bare == "localhost":
        pattern = bare
    if re.fullmatch(r"\*\w[\w-]*\.\w+", pattern):
        return host == pattern[1:] or host.endswith(f".{pattern[1:]}")
    return host == pattern or fnmatchcase(host, pattern)


def _fits_email(text: str, pattern: str) -> bool:
    if _has_more(_NOT_IN_EMAIL, normalized(text), pattern):
        return False
    domain = text.rpartition("@")[2]
    return re.fullmatch(r"[\w.:-]+", domain) is not None and _fits_host(domain, pattern.rpartition("@")[2])


def _fits_path_or_words(text: str, pattern: str) -> bool:
    plain, is_path = _decoded(text), re.search(r"[/\\]", pattern) is not None
    is_sentence = " " in pattern and not is_path and "@" not in pattern
    if _has_more(_ANOTHER_COMMAND if is_sentence else _ANOTHER_THING, plain, pattern):
        return False
    signs = plain.count("@")
    has_second_address = signs > pattern.count("@") and (signs > 1 or " " in plain) and not (is_path or is_sentence)
    return not has_second_address and _stays(text, pattern)


def _stays(text: str, pattern: str) -> bool:
    plain = _decoded(text)
    is_clear = plain == unquote(plain) and "\ufffd" not in plain and _hidden(plain) <= _hidden(pattern)
    return is_clear and not _has_more(_UP, plain, pattern)


def _has_more(sign: re.Pattern[str], text: str, pattern: str) -> bool:
    """Say whether the text has a sign more often than the pattern. Those that the rule's author wrote are meant."""
    return bool(Counter(sign.findall(text)) - Counter(sign.findall(pattern)))


def _hidden(text: str) -> int:
    return 0 if text.isprintable() else sum(unicodedata.category(each) in _HIDDEN for each in text)


def _decoded(text: str) -> str:
    for _ in range(_DECODINGS):
        text = unquote(normalized(text))
    return normalized(text)


def _parts(form: re.Pattern[str], text: str) -> tuple[str, str, str]:
    found = form.fullmatch(text)
    assert found is not None
    return found[1] or "", found[2], found[3]
