"""The HTTP port: ``POST /predict``, ``GET /health``, and their description at ``/docs``."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from typing import Annotated, Any, Literal

import python_multipart  # noqa: F401 (FastAPI would miss it only later, and with a traceback)
from fastapi import Depends, FastAPI, File, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from monai_siamgap import __version__
from monai_siamgap.errors import UserError
from monai_siamgap.outputs.answers import answer
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.rows import KNEE_COLUMNS
from monai_siamgap.service.gate import Gate, too_large
from monai_siamgap.service.memory import is_larger
from monai_siamgap.service.naming import upload_ending
from monai_siamgap.service.settings import Settings
from monai_siamgap.service.store import Store
from monai_siamgap.service.worker import GradingError


class Unwritten(BaseModel):
    file: str
    reason: str


class Prediction(BaseModel):
    model: str = Field(description="The model's version.")
    notice: str = Field(description="What the model may be used for.")
    knees: list[dict[str, Any]] = Field(
        description="The rows of predictions.csv: one for each knee, or one that says why the file has none.",
        examples=[[dict.fromkeys(KNEE_COLUMNS)]],
    )
    unwritten: list[Unwritten] = Field(description="The pictures and DICOM results that could not be made.")


class Health(BaseModel):
    status: Literal["ok", "failing"] = Field(description="Whether films can be graded and stored.")
    problems: list[str] = Field(description="What is wrong, including a film that waits and a PACS that is down.")
    model: str = Field(description="The model's version.")
    films: int = Field(description="The films that have results in the store.")
    waiting: int = Field(description="The films that have been taken, and have no results yet.")
    unsent: int = Field(description="The DICOM results that the PACS does not have yet.")


class Problem(BaseModel):
    detail: str = Field(description="The cause, and a remedy.")


def app_of(settings: Settings, store: Store, health: Callable[[], Health]) -> FastAPI:
    """The API. Its page is Swagger UI, from files that are installed with it."""
    app = FastAPIOffline(
        title="siamgap",
        version=__version__,
        description=f"Kellgren-Lawrence grades for knee radiographs. {store.notice}",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers=dict.fromkeys(
            (HTTPException, RequestValidationError, UserError, OSError, GradingError), _refuse
        ),
    )
    app.add_middleware(Gate, settings)
    in_memory = asyncio.Semaphore(2)  # other uploads wait in temporary files
    problems = {
        **({401: "The token is missing or wrong."} if settings.token else {}),
        413: f"The file is over {settings.max_upload_mb:g} MB.",
        422: "The form has no file, or the file is a header without its pixels.",
        503: "Grading failed through no fault of the file's.",
        507: "The store cannot be written, as on a full disk.",
    }

    def enqueue(file: UploadFile) -> Future[FilmRecord]:
        content = file.file.read()
        if is_larger(content, settings.max_bytes):
            raise too_large(settings)
        return store.inbox.add(content, upload_ending(file.filename or "", content), is_upload=True)

    @app.post(
        "/predict",
        responses={code: {"model": Problem, "description": text} for code, text in problems.items()},
        dependencies=[Depends(HTTPBearer())] if settings.token else [],  # for the page; the gate checks the token
    )
    async def predict(file: Annotated[UploadFile, File(description="DICOM, PNG, JPEG or the like.")]) -> Prediction:
        """Grade the knees in one radiograph. A refused knee or file is an answer too: check each row's `status`."""
        async with in_memory:
            queued = await asyncio.to_thread(enqueue, file)
        film = await asyncio.shield(asyncio.wrap_future(queued))
        return Prediction(**answer([film], store.request, store.notice))

    @app.get("/health", name="health", responses={503: {"model": Health, "description": "The service is failing."}})
    async def check(response: Response) -> Health:
        """Whether the service works, and how long its queues are."""
        state = health()
        response.status_code = 200 if state.status == "ok" else 503
        return state

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    return app


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException) and isinstance(error.__cause__, OSError):  # while the form was being saved
        error = error.__cause__
    if isinstance(error, OSError):
        return JSONResponse({"detail": f"the file cannot be stored: {error.strerror}; mend that, and try again"}, 507)
    if isinstance(error, GradingError):
        return JSONResponse({"detail": f"grading failed with {error}; see the service's log, and try again"}, 503)
    if isinstance(error, HTTPException):
        return JSONResponse({"detail": error.detail}, error.status_code, error.headers)
    detail = str(error) if isinstance(error, UserError) else "send a multipart form with the radiograph as its file"
    return JSONResponse({"detail": detail}, 422)
