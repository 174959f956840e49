"""The web console. It serves the files in `static` as they are; start with `static/app.js`."""

from pathlib import Path

from aiohttp import web

from ..http.access import public

_FOLDER = Path(__file__).with_name("static")
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def console_routes() -> list[web.RouteDef]:
    def route(file: Path) -> web.RouteDef:
        headers = {"Content-Type": f"{_MEDIA_TYPES[file.suffix]}; charset=utf-8", "Cache-Control": "no-cache"}

        @public
        async def send(_: web.Request) -> web.FileResponse:
            return web.FileResponse(file, headers=headers)

        name = file.relative_to(_FOLDER).as_posix()
        return web.get("/" if name == "index.html" else f"/console/{name}", send)

    return [route(file) for file in sorted(_FOLDER.rglob("*")) if file.suffix in _MEDIA_TYPES]
