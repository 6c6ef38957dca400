"""The session over HTTP, on 127.0.0.1. A request names a knee by its id, and never a path."""

import getpass
import json
import logging
import os
import socket
from pathlib import Path
from typing import Annotated, Literal

import uvicorn
from fastapi import APIRouter, Body, Depends, FastAPI, Header, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, Field, FiniteFloat

from monai_siamgap.app.guard import OwnPageOnly
from monai_siamgap.app.session import ReviewSession
from monai_siamgap.errors import UserError
from monai_siamgap.labels.readings import VERDICTS
from monai_siamgap.loopback import open_port
from monai_siamgap.outputs.page import PageRow
from monai_siamgap.records.boxes import Box
from monai_siamgap.results.layout import READINGS

logger = logging.getLogger(__name__)
USUAL_PORT = 8765


class Verdict(BaseModel):
    verdict: str = Field(pattern=f"^({'|'.join(VERDICTS)})$")
    side: Literal["", "R", "L"] = ""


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

    @app.get("/knees/{name}/map")
    def gradcam(name: str) -> Response:
        path = session.map_of(name)
        return Response(path.read_bytes(), media_type="image/jpeg") if path else Response(status_code=404)

    @app.get("/knees/{name}/pixels/{kind}")
    def pixels(name: str, kind: Literal["knee", "film", "small"]) -> Response:
        greys, facts = session.films.picture(session.item(name), kind)
        return Response(
            greys.tobytes(), headers={"X-Picture": json.dumps(facts)}, media_type="application/octet-stream"
        )

    def is_this_session(x_session: Annotated[str, Header()] = "") -> None:
        if x_session != session.token:
            raise UserError("This page is of another reader, folder or sample than the server now has; reload it.")

    actions = APIRouter(dependencies=[Depends(is_this_session)])

    @actions.post("/knees/{name}/reading")
    def read(name: str, body: Verdict) -> Response:
        return _answer(session.read(name, body.verdict, body.side))

    @actions.post("/knees/{name}/reveal")
    def reveal(name: str) -> Response:
        return _answer(session.reveal(name))

    @actions.post("/knees/{name}/box")
    def draw(name: str, edges: Annotated[list[FiniteFloat], Body(min_length=4, max_length=4)]) -> Response:
        return _answer(session.draw(name, Box(*edges)))

    @actions.post("/undo")
    def undo() -> Response:
        return _answer(session.undo())

    app.include_router(actions)
    return app


def _answer(rows: list[PageRow]) -> Response:
    return Response(json.dumps(rows), media_type="application/json")  # in ASCII: a file's name need not be UTF-8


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
