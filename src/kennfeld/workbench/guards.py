"""Who may speak to the server: only a page that was opened with this start's token."""

import secrets
from collections.abc import Awaitable, Callable, Collection
from http import HTTPStatus
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from kennfeld.workbench.api.errors import error_response

LOOPBACK = ("127.0.0.1", "localhost", "::1")
MAX_UPLOAD_BYTES = 1 << 30
MAX_REQUEST_BYTES = 4 << 20
UPLOAD = "/api/upload"

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self' 'unsafe-eval'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

_OUTDATED = (
    "This address is out of date: the workbench gets a new one each time it is started. "
    "Open the one that “kennfeld serve” printed last. Your studies are saved."
)
_OUTDATED_PAGE = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="color-scheme" content="light dark">
<title>kennfeld</title>
<link rel="icon" href="data:,">
<main style="max-width: 60ch; margin: 20vh auto; font: 15px/1.5 system-ui, sans-serif">
<h1>kennfeld</h1>
<p>{_OUTDATED}</p>
</main>
</html>"""

Next = Callable[[Request], Awaitable[Response]]


def guard(token: str, hosts: Collection[str]) -> Callable[[Request, Next], Awaitable[Response]]:
    """A middleware. The token travels in a header and never in a cookie, which every local port would get."""

    async def middleware(request: Request, following: Next) -> Response:
        response = _refusal(request, token, hosts) or await following(request)
        response.headers.update(_HEADERS)
        response.headers["Cache-Control"] = "no-cache" if _is_static(request) else "no-store"
        return response

    return middleware


def _refusal(request: Request, token: str, hosts: Collection[str]) -> Response | None:
    headers = request.headers
    host = headers.get("host", "")
    if _host_name(host) not in hosts:
        return error_response(
            HTTPStatus.FORBIDDEN, "this server answers only under the address that it printed"
        )
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        return error_response(HTTPStatus.FORBIDDEN, "this server answers only its own page")
    given = headers.get("x-token") or request.query_params.get("token", "")
    if not _is_static(request) and not secrets.compare_digest(given.encode(), token.encode()):
        if request.scope["path"] == "/":
            return HTMLResponse(_OUTDATED_PAGE, HTTPStatus.FORBIDDEN)
        return error_response(HTTPStatus.FORBIDDEN, _OUTDATED)
    max_bytes = MAX_UPLOAD_BYTES if request.scope["path"] == UPLOAD else MAX_REQUEST_BYTES
    length = headers.get("content-length", "0")
    if "transfer-encoding" in headers or not length.isdigit() or int(length) > max_bytes:
        message = f"the limit is {max_bytes >> 20} MiB; copy a larger file into the folder instead"
        return error_response(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
    return None


def _host_name(header: str) -> str | None:
    try:
        return urlsplit(f"//{header}").hostname
    except ValueError:
        return None


def _is_static(request: Request) -> bool:
    return bool(request.scope["path"].startswith("/static/"))
