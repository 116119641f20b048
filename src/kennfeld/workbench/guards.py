"""Who may speak to the server: only a page that was opened with this start's token."""

import secrets
from collections.abc import Awaitable, Callable, Collection
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import JSONResponse

LOOPBACK = ("127.0.0.1", "localhost", "::1")
MAX_UPLOAD_BYTES, MAX_REQUEST_BYTES = 1 << 30, 4 << 20
UPLOAD = "/api/upload"

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self' 'unsafe-eval'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

Next = Callable[[Request], Awaitable[Response]]


def guard(token: str, hosts: Collection[str]) -> Callable[[Request, Next], Awaitable[Response]]:
    """A middleware. The token travels in a header and never in a cookie, which every local port would get."""

    def refusal(request: Request) -> tuple[int, str] | None:
        host, headers, path = request.headers.get("host", ""), request.headers, request.scope["path"]
        try:
            if urlsplit(f"//{host}").hostname not in hosts:
                raise ValueError
        except ValueError:
            return 403, "this server answers only under the address that it printed"
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "this server answers only its own page"
        given = headers.get("x-token") or request.query_params.get("token", "")
        if not path.startswith("/static/") and not secrets.compare_digest(given.encode(), token.encode()):
            return 403, "the token is wrong or missing; open the address that `kennfeld serve` printed"
        most, length = (
            MAX_UPLOAD_BYTES if path == UPLOAD else MAX_REQUEST_BYTES,
            headers.get("content-length", "0"),
        )
        if "transfer-encoding" in headers or not length.isdigit() or int(length) > most:
            return 413, f"the limit is {most >> 20} MiB; copy a larger file into the folder instead"
        return None

    async def middleware(request: Request, following: Next) -> Response:
        refused = refusal(request)
        response = JSONResponse({"error": refused[1]}, refused[0]) if refused else await following(request)
        response.headers.update(_HEADERS)
        response.headers["Cache-Control"] = (
            "no-cache" if request.scope["path"].startswith("/static/") else "no-store"
        )
        return response

    return middleware
