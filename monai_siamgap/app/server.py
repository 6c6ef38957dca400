"""The session over HTTP, on 127.0.0.1. A request names a knee by its id, and never a path."""

import getpass
import logging
import os
import socket
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from monai_siamgap.app.guard import OwnPageOnly
from monai_siamgap.app.routes import reading_routes
from monai_siamgap.app.session import ReviewSession
from monai_siamgap.errors import UserError
from monai_siamgap.loopback import open_port
from monai_siamgap.results.layout import READINGS

logger = logging.getLogger(__name__)
USUAL_PORT = 8765


def review(
    results: Path,
    reader: str | None = None,
    sample: int | None = None,
    port: int | None = None,
    bundle: Path | None = None,
) -> None:
    """Serve a results folder until Ctrl-C. The arguments are those of ``siamgap review``."""
    reader = (_user_name() if reader is None else reader).strip()
    if not (reader and reader.isprintable()):
        raise UserError("give the reader's name with --reader, on one line")
    if sample is not None and sample < 1:
        raise UserError(f"--sample is a number of knees, such as 100, not {sample}")
    if results.expanduser().is_dir() and not os.access(results.expanduser(), os.W_OK):
        raise UserError(f"readings cannot be written to {results}; ask for permission, or review a copy of the folder")
    session = ReviewSession(results.expanduser(), reader, sample, bundle)
    if session.missing:
        logger.warning("Films that are gone or changed, and can be neither read nor sampled: %d", session.missing)
    if sample and len(session) < sample:
        logger.info("There are only %d knees, so the sample is all of them.", len(session))
    with listen(port) as listener:
        logger.info("Open http://127.0.0.1:%d to read as %s.", listener.getsockname()[1], reader)
        logger.info("Each reading goes into %s at once. Stop with Ctrl-C.", results / READINGS)
        server_of(session).run([listener])


def listen(port: int | None) -> socket.socket:
    """A socket on 127.0.0.1, at a given port, or else at the usual or any free one."""
    try:
        return open_port("127.0.0.1", USUAL_PORT if port is None else port)
    except (OSError, OverflowError) as error:
        if port is None:
            return listen(0)
        raise UserError(f"port {port} is in use or not allowed; choose another with --port") from error


def server_of(session: ReviewSession) -> uvicorn.Server:
    """A server that logs no requests."""
    config = uvicorn.Config(app_of(session), log_level="warning", access_log=False, timeout_graceful_shutdown=2)
    return uvicorn.Server(config)


def app_of(session: ReviewSession) -> FastAPI:
    """The page, its pictures, and the actions, each of which answers with the rows that it changed."""
    app = FastAPI(openapi_url=None, exception_handlers={UserError: _refuse, OSError: _refuse})
    app.add_middleware(OwnPageOnly)

    @app.get("/")
    def page() -> Response:
        return HTMLResponse(session.page())

    app.include_router(reading_routes(lambda: session))
    return app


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
