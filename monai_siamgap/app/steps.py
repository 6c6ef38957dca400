"""The steps around reading, over HTTP: films, the choice of a blind sample, labels, summary, calibration, downloads."""

import json
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Annotated, Literal
from uuid import uuid4

from fastapi import APIRouter, Body, Depends, HTTPException, Request, Response, params
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import PositiveInt
from starlette.requests import ClientDisconnect

from monai_siamgap.app.choices import TableOptions
from monai_siamgap.app.downloads import zip_figures, zip_report
from monai_siamgap.app.drops import MOST_BYTES, keep_film, plain_path
from monai_siamgap.app.guard import EMBEDDED
from monai_siamgap.app.workspace import Workspace
from monai_siamgap.errors import UserError
from monai_siamgap.files import children


def step_routes(workspace: Workspace, imports_done: params.Depends) -> APIRouter:
    """The routes below ``/steps/TOKEN``. Those that may import a library depend on ``imports_done``."""

    def of_this_page(token: str) -> None:
        if token != workspace.token:
            raise UserError("This page is of another reader or folder than the server now has; reload it.")

    router = APIRouter(prefix="/steps/{token}", dependencies=[Depends(of_this_page)])
    folders, study = workspace.folders, workspace.study

    @router.get("/state")
    def state(view: str = "", known: int = 0) -> Response:
        content = json.dumps(workspace.state(view, known))  # in ASCII: a file's name need not be UTF-8
        return Response(content, media_type="application/json")

    @router.post("/films")
    async def add_film(name: str, request: Request) -> dict[str, bool]:
        if not (folders.films and folders.takes_drops):
            raise UserError("these results take no dropped films; start siamgap open without a folder")
        path = plain_path(name)
        async with _received(request, study.path) as upload:
            if is_new := await run_in_threadpool(keep_film, upload, path, folders.films):
                workspace.grading.note_new_film()
        return {"is_new": is_new}

    @router.post("/grade")
    def grade() -> None:
        if not (folders.films and folders.films.exists()):
            raise UserError("There is no folder of films to grade.")
        workspace.grading.ask()

    @router.post("/choice")
    def choose(
        sample: Annotated[PositiveInt | None, Body()] = None, ends_blind: Annotated[bool, Body()] = False
    ) -> None:
        workspace.choose(sample, ends_blind)

    router.include_router(_study_routes(workspace), dependencies=[imports_done, Depends(workspace.hand_over)])
    return router


def _study_routes(workspace: Workspace) -> APIRouter:
    """Those that tell of the model's grades."""
    router, study = APIRouter(), workspace.study

    @router.post("/table")
    async def add_table(name: str, request: Request) -> None:
        async with _received(request, study.path) as upload:
            await run_in_threadpool(study.add_table, upload, name)

    @router.post("/table/options")
    def set_options(options: TableOptions) -> None:
        study.set_options(options)

    @router.post("/table/remove")
    def remove_table() -> None:
        study.remove_table()

    @router.post("/summary")
    def summarize() -> None:
        study.summarize()

    @router.get("/summary/{name}")
    def summary_file(name: str) -> Response:
        path = next((it for it in children(study.summarize()) if it.name == name), None)
        if not path:
            raise HTTPException(404)
        return FileResponse(path, headers=EMBEDDED, filename=None if path.suffix == ".html" else path.name)

    @router.post("/calibration")
    def calibrate() -> None:
        study.calibrate()

    @router.get("/downloads/{name}")
    def download(name: Literal["predictions.csv", "knees.csv", "figures.zip", "report.zip"]) -> Response:
        results = workspace.hand_over()
        if name.endswith(".csv"):
            path = study.summarize() / name if name == "knees.csv" else results.table
            return Response(path.read_bytes(), media_type="text/csv")
        archive = TemporaryFile(dir=results.path)  # noqa: SIM115 (it is closed once it is sent)
        if name == "report.zip":
            zip_report(results, archive)
        else:
            zip_figures(study.summarize(), archive)
        return StreamingResponse(_chunks(archive), media_type="application/zip")

    return router


@asynccontextmanager
async def _received(request: Request, folder: Path) -> AsyncIterator[Path]:
    """A request's body as a hidden file in a folder, which is deleted unless it is moved."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f".{uuid4().hex}.partial"
    try:
        with path.open("xb") as stream:
            async for chunk in request.stream():
                if stream.tell() + len(chunk) > MOST_BYTES:
                    raise UserError(f"the file is larger than {MOST_BYTES // 10**6} MB")
                stream.write(chunk)
            stream.flush()
            await run_in_threadpool(os.fsync, stream.fileno())
        yield path
    except ClientDisconnect:
        raise UserError("the upload was broken off") from None
    finally:
        path.unlink(missing_ok=True)


def _chunks(archive: IO[bytes]) -> Iterator[bytes]:
    with archive:
        archive.seek(0)
        while chunk := archive.read(1 << 20):
            yield chunk
