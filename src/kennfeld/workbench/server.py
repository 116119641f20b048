"""The application: the guards, the routers and the page's files."""

import secrets
import socket
import threading
import webbrowser
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from kennfeld.core.errors import InputError
from kennfeld.workbench.api import (
    comparison,
    data,
    explore,
    forms,
    maps,
    models,
    results,
    run,
    start,
    study,
    sweeps,
)
from kennfeld.workbench.api.context import Workbench
from kennfeld.workbench.api.errors import ErrorOut, add_error_handlers
from kennfeld.workbench.guards import LOOPBACK, guard
from kennfeld.workbench.root import Root
from kennfeld.workbench.uploads import Uploads
from kennfeld.workbench.worker import Worker

_ROUTERS = (
    start.router,
    study.router,
    forms.router,
    run.router,
    data.router,
    sweeps.router,
    models.router,
    explore.router,
    maps.router,
    comparison.router,
    results.router,
)
_STATIC = Path(__file__).parent / "static"
# Python asks the Windows registry for these, where editors and installers often leave "text/plain".
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}


def _page_file(path: Path | Traversable) -> Response:
    return FileResponse(str(path), media_type=_MEDIA_TYPES[Path(path.name).suffix])


class _PageFiles(StaticFiles):
    """With the right media types on every system. A browser runs no module that has another."""

    async def get_response(self, path: str, scope: Any) -> Response:
        response = await super().get_response(path, scope)
        media_type = _MEDIA_TYPES.get(Path(path).suffix)
        if media_type:
            response.headers["Content-Type"] = f"{media_type}; charset=utf-8"
        return response


def create_app(folder: Path, token: str, host: str = LOOPBACK[0]) -> FastAPI:
    """The workbench for the files under `folder`."""
    root = Root(folder.resolve())
    worker = Worker(root.folder)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        worker.prepare()
        yield
        worker.close()

    app = FastAPI(openapi_url=None, lifespan=lifespan)
    app.state.workbench = Workbench(root, worker, Uploads(root))
    app.middleware("http")(guard(token, {*LOOPBACK, host.casefold()}))
    add_error_handlers(app)
    for router in _ROUTERS:
        app.include_router(router, prefix="/api", responses={"4XX": {"model": ErrorOut}})

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return _page_file(_STATIC / "index.html")

    @app.get("/static/plotly.js", include_in_schema=False)
    def plotly() -> Response:
        return _page_file(files("plotly") / "package_data" / "plotly.min.js")

    app.mount("/static", _PageFiles(directory=_STATIC, check_dir=False))
    return app


def serve(folder: Path, host: str, port: int, announce: Callable[[str], None], *, browse: bool) -> None:
    """Serve until Ctrl-C. `announce` gets the address; port 0 takes any that is free."""
    import uvicorn

    if not folder.is_dir():
        raise InputError(f"{folder} is no folder", remedy="name the one that holds your studies and data")
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"cannot listen on {host}, port {port} ({error})", remedy="choose another --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    token = secrets.token_urlsafe(24)
    host_in_url = f"[{host}]" if is_ipv6 else host
    address = f"http://{host_in_url}:{listener.getsockname()[1]}/?token={token}"
    server = uvicorn.Server(uvicorn.Config(create_app(folder, token, host), log_level="warning"))
    announce(address)
    if browse:
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    server.run([listener])
