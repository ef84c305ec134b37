"""The web application, and running it on loopback."""

import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, Response

from muraldata.base.errors import MuralError
from muraldata.base.messages import printable
from muraldata.editor.document import Closed
from muraldata.editor.exporting import WouldReplace
from muraldata.editor.guards import Guard
from muraldata.editor.routes import router
from muraldata.editor.settings import USUAL_PORT
from muraldata.editor.workspace import UnknownPicture, Workspace

LOOPBACK = "127.0.0.1"
MAX_CONNECTIONS = 100
STATIC = Path(__file__).parent / "static"
# Stated here, because Windows may take a script for plain text, which a browser refuses to run.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_STATUSES: dict[type, int] = {UnknownPicture: 404, Closed: 409, WouldReplace: 412}


def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return JSONResponse({"detail": printable(f"{first['loc'][-1]}: {first['msg']}.")}, 422)
    return JSONResponse({"detail": printable(str(error))}, _STATUSES.get(type(error), 400))


def _application(workspace: Workspace) -> FastAPI:
    app = FastAPI(openapi_url=None, telemetry={"auto_configure": False})
    app.state.workspace = workspace
    app.include_router(router)
    for kind in (MuralError, OSError, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    files = {path.name: path for path in STATIC.iterdir() if path.suffix in _MEDIA_TYPES}

    @app.get("/")
    @app.get("/{name}")
    async def page_file(name: str = "index.html") -> Response:
        if name not in files:
            return JSONResponse({"detail": "Not Found"}, 404)
        return FileResponse(files[name], media_type=_MEDIA_TYPES[files[name].suffix])

    return app


def listen(port: int | None) -> socket.socket:
    """The usual port if it is free, since a browser keeps unsent strokes for each port apart."""
    try:
        return socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0)
        raise MuralError(f"Port {port} cannot be used: {error.strerror}. Choose another with --port.") from None


class Server(uvicorn.Server):
    def __init__(self, workspace: Workspace, token: str, on_start: Callable[[], None]) -> None:
        app = Guard(_application(workspace), token)
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            log_config=None,
            access_log=False,
            limit_concurrency=MAX_CONNECTIONS,
        )
        super().__init__(config)
        self._workspace = workspace
        self._on_start = on_start

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_start()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Saving cannot be left to the caller: after SIGTERM, uvicorn ends the process by that signal."""
        self._workspace.feed.close()
        await super().shutdown(sockets)
        self._workspace.close()

    def run_until_stopped(self, listener: socket.socket) -> None:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small reply waits 40 ms
        with suppress(KeyboardInterrupt):
            self.run([listener])
