"""The JSON that MONAI Deploy and the service answer with."""

from collections.abc import Sequence
from typing import Any

from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.rows import table_rows
from monai_siamgap.results import Request


def answer(films: Sequence[FilmRecord], request: Request, notice: str) -> dict[str, Any]:
    """The model, what it may be used for, the rows of some films, and the results that could not be made."""
    return {
        "model": request.model.version,
        "notice": notice,
        "knees": [row for film in films for row in table_rows(film.file, film.knees, request.measurements)],
        "unwritten": [{"file": film.file, "reason": why} for film in films for why in film.unwritten],
    }
