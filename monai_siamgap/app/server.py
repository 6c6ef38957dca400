"""The app of ``siamgap open`` and ``siamgap review``, on 127.0.0.1."""

import asyncio
import getpass
import logging
import socket
import threading
import webbrowser
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from monai_siamgap.app.folders import Folders, choose_folders, require_writable
from monai_siamgap.app.guard import OwnPageOnly
from monai_siamgap.app.routes import reading_routes
from monai_siamgap.app.session import ReviewSession
from monai_siamgap.app.steps import step_routes
from monai_siamgap.app.workspace import Workspace
from monai_siamgap.errors import UserError
from monai_siamgap.loopback import open_port

logger = logging.getLogger(__name__)
USUAL_PORT = 8765


def serve_app(
    folder: Path | None = None,
    output: Path | None = None,
    *,
    reader: str | None = None,
    port: int | None = None,
    bundle: Path | None = None,
    reading: Mapping[str, Any] | None = None,
    browser: bool = False,
    import_monai: Callable[[], None] = lambda: None,
) -> None:
    """Serve the page until Ctrl-C.

    Args:
        folder, output, reader, port, bundle: as for ``siamgap open``.
        reading: for ``siamgap review``, the options of the :class:`ReviewSession` to start at.
        browser: whether to open the page in one.
        import_monai: runs in a thread before the model is loaded, while requests that could import anything wait.
    """
    reader = (_user_name() if reader is None else reader).strip()
    if not (reader and reader.isprintable()):
        raise UserError("give the reader's name with --reader, on one line")
    folders = Folders(folder.expanduser()) if folder and reading is not None else choose_folders(folder, output)
    require_writable(folders.results)
    with listen(port) as listener:
        if reading is None:
            workspace = Workspace(folders, reader, bundle)
        else:
            workspace = _at_reading(folders.results, reader, bundle, reading)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        logger.info("Open %s to work as %s.", url, reader)
        logger.info("Everything goes into %s at once. Stop with Ctrl-C.", folders.results)
        for note in workspace.state()["notes"]:
            logger.warning("%s", note)
        if browser:  # some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        server_of(workspace, import_monai).run([listener])


def listen(port: int | None) -> socket.socket:
    """A socket on 127.0.0.1, at a given port, or else at the usual or any free one."""
    try:
        return open_port("127.0.0.1", USUAL_PORT if port is None else port)
    except (OSError, OverflowError) as error:
        if port is None:
            return listen(0)
        raise UserError(f"port {port} is in use or not allowed; choose another with --port") from error


def server_of(served: Workspace | ReviewSession, import_monai: Callable[[], None] = lambda: None) -> uvicorn.Server:
    """A server that logs no requests."""
    workspace = served if isinstance(served, Workspace) else Workspace.around(served)
    app = _app_of(workspace, import_monai)
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=2))


def _app_of(workspace: Workspace, import_monai: Callable[[], None]) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        workspace.grading.begin(import_monai)  # only now, when the server has imported all that it needs
        yield

    async def imports_done() -> None:
        while workspace.grading.is_importing:
            await asyncio.sleep(0.05)

    app = FastAPI(openapi_url=None, lifespan=lifespan, exception_handlers={UserError: _refuse, OSError: _refuse})
    app.add_middleware(OwnPageOnly)

    @app.get("/")
    def page() -> Response:
        return HTMLResponse(workspace.page())

    app.include_router(reading_routes(workspace.session), dependencies=[Depends(imports_done)])
    app.include_router(step_routes(workspace, Depends(imports_done)))
    return app


def _at_reading(results: Path, reader: str, bundle: Path | None, options: Mapping[str, Any]) -> Workspace:
    if (sample := options.get("sample")) is not None and sample < 1:
        raise UserError(f"--sample is a number of knees, such as 100, not {sample}")
    session = ReviewSession(results, reader, bundle=bundle, **options)
    workspace = Workspace(Folders(results), reader, bundle)
    would_end_sample = session.mode == "queue" and workspace.mode == "blind"  # the page asks first
    return workspace if would_end_sample else Workspace.around(session, bundle)


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, OSError):
        return JSONResponse(
            {"error": f"The results folder cannot be used: {error.strerror}. Mend that, and try again."}, 507
        )
    return JSONResponse({"error": str(error)}, 409)


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""
