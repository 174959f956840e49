"""How a browser holds a token: its end in a cookie that scripts cannot read, and the rest as a handle in the page.

A request needs both. A browser sends cookies to every port of a host, and with requests that other pages cause, but
only the console has the handle. It also names its cookie, so a tab never acts in another session than its own.
"""

import re

from aiohttp import web

from ...base.errors import RemitError

SESSION_HEADER = "Remit-Session"

_HANDLE = re.compile(r"(?P<cookie>remit_[0-9a-f]{16})_[0-9a-f]{32}")
_IN_COOKIE = 32
"""Hexadecimal digits, and so half of a token's random bits."""


def handle_of(token: str) -> str:
    return token[:-_IN_COOKIE]


def token_from_cookie(request: web.Request) -> str:
    handle = request.headers[SESSION_HEADER]
    if not (end := request.cookies.get(_cookie_for(handle))):
        raise RemitError("unauthorized", "the session's cookie has expired or was removed, or the browser blocks it")
    return handle + end


def set_cookie(request: web.Request, response: web.Response, token: str, seconds: int) -> None:
    """Stores the token's part in the browser, or with 0 seconds removes it."""
    value = token[-_IN_COOKIE:] if seconds else ""
    # Behind a proxy, only the browser knows of TLS, and the path of `/api`, which is the default for `Path`.
    secure = "; Secure" if request.headers.get("Origin", "").startswith("https://") else ""
    cookie = f"{_cookie_for(handle_of(token))}={value}; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"
    response.headers.add("Set-Cookie", cookie)


def _cookie_for(handle: str) -> str:
    if not (found := _HANDLE.fullmatch(handle)):
        raise RemitError("unauthorized", f"the {SESSION_HEADER} header names no session")
    return found["cookie"]
