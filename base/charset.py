"""The encoding that a media type declares."""

import re

_CHARSET = re.compile(r';\s*charset\s*=\s*"?([\w.:-]+)', re.IGNORECASE)


def charset_of(media_type: str) -> str | None:
    return found[1] if (found := _CHARSET.search(media_type)) else None
