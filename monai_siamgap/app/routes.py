"""Reading over HTTP. A request names a knee by its id, and never a path."""

import json
from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Depends, Header, Response
from pydantic import BaseModel, Field, FiniteFloat

from monai_siamgap.app.session import ReviewSession
from monai_siamgap.errors import UserError
from monai_siamgap.labels.readings import VERDICTS
from monai_siamgap.outputs.page import PageRow
from monai_siamgap.records.boxes import Box


class Verdict(BaseModel):
    verdict: str = Field(pattern=f"^({'|'.join(VERDICTS)})$")
    side: Literal["", "R", "L"] = ""
    replaces: str | None = None


class Caliper(BaseModel):
    action: Literal["", "moved", "rejected", "marker"]
    measurement: str = ""
    part: str = ""
    ends: list[FiniteFloat] = []
    mm: FiniteFloat = 0


def reading_routes(current: Callable[[], ReviewSession]) -> APIRouter:
    """The pictures of the ``current`` session, and its actions, each of which answers with the rows that it changed."""
    router = APIRouter()

    def of_this_page(x_session: Annotated[str, Header()] = "") -> ReviewSession:
        if x_session != (session := current()).token:
            raise UserError("This page is of another reader, folder or sample than the server now has; reload it.")
        return session

    own = Depends(of_this_page)

    @router.get("/knees/{name}/map")
    def gradcam(name: str) -> Response:
        path = current().map_of(name)
        return Response(path.read_bytes(), media_type="image/jpeg") if path else Response(status_code=404)

    @router.get("/knees/{name}/pixels/{kind}")
    def pixels(name: str, kind: Literal["knee", "film", "small"]) -> Response:
        greys, facts = current().picture(name, kind)
        return Response(
            greys.tobytes(), headers={"X-Picture": json.dumps(facts)}, media_type="application/octet-stream"
        )

    @router.post("/knees/{name}/reading")
    def read(name: str, body: Verdict, session: ReviewSession = own) -> Response:
        return _answer(session.read(name, body.verdict, body.side, body.replaces))

    @router.post("/knees/{name}/side/{side}")
    def set_side(name: str, side: Literal["R", "L"], session: ReviewSession = own) -> Response:
        return _answer(session.read(name, None, side))

    @router.post("/knees/{name}/caliper")
    def measure(name: str, body: Caliper, session: ReviewSession = own) -> Response:
        return _answer(session.measure(name, **body.model_dump()))

    @router.post("/knees/{name}/discard")
    def discard(name: str, session: ReviewSession = own) -> Response:
        return _answer(session.discard(name))

    @router.post("/knees/{name}/reveal")
    def reveal(name: str, session: ReviewSession = own) -> Response:
        return _answer(session.reveal(name))

    @router.post("/knees/{name}/box")
    def draw(
        name: str, edges: Annotated[list[FiniteFloat], Body(min_length=4, max_length=4)], session: ReviewSession = own
    ) -> Response:
        return _answer(session.draw(name, Box(*edges)))

    @router.post("/undo")
    def undo(session: ReviewSession = own) -> Response:
        return _answer(session.undo())

    return router


def _answer(rows: list[PageRow]) -> Response:
    return Response(json.dumps(rows), media_type="application/json")  # in ASCII: a file's name need not be UTF-8
