"""The report: one HTML page and a folder of pictures, which open without a network."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from monai_siamgap.anatomy import FilmResult
from monai_siamgap.errors import ReasonCode
from monai_siamgap.files import atomic
from monai_siamgap.outputs.drawing import show_film
from monai_siamgap.outputs.heat import tint
from monai_siamgap.outputs.page import PageRow, overview, page_row, results_page
from monai_siamgap.radiographs import Radiograph
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.layout import PICTURES, REPORT
from monai_siamgap.results.pictures import blur_crop, blur_outside_joint, save_jpeg, silhouette

_FILM_SIDE, _SILHOUETTE_SIDE = 640, 320


def save_pictures(result: FilmResult, folder: Path, key: str) -> None:
    """Save the film, and each graded knee with and without its map."""
    if not result.film:
        return
    folder /= PICTURES
    whole = Box.whole(result.film.pixels)
    boxes = [knee.whole_box for knee in result.findings if knee.whole_box]
    if boxes:
        film = show_film(result.film, boxes[0], _FILM_SIDE)
        knees = [
            it.whole_box for it in result.findings if it.whole_box and it.reason_code in (None, ReasonCode.REPLACED)
        ]
        frame = result.film.frame  # a box may reach into a border, where names stand
        knees = [box._replace(x0=max(box.x0, frame.x0), x1=min(box.x1, frame.x1)) for box in knees]
        film = blur_outside_joint(
            film, (box.scaled(film.width / whole.width, film.height / whole.height) for box in knees)
        )
    else:
        film = silhouette(_as_it_is(result.film))
    save_jpeg(film, folder / f"{key}.jpg", 80)
    for index, finding in enumerate(result.findings):
        if finding.crop is not None and finding.heat is not None:
            crop = blur_crop(Image.fromarray(finding.crop[0].numpy()))
            save_jpeg(crop, folder / f"{key}-{index}.jpg", 90)
            save_jpeg(tint(crop, finding.heat[0].numpy()), folder / f"{key}-{index}-map.jpg", 85)


def _as_it_is(film: Radiograph) -> Image.Image:
    """A small picture in the film's own polarity, which only a knee could tell to be wrong."""
    shape = np.array([film.pixels.shape[1], film.pixels.shape[0] * film.aspect])
    size = (shape * _SILHOUETTE_SIDE / shape.max()).round().clip(1).astype(int).tolist()
    pixels = np.asarray(Image.fromarray(film.pixels).resize(size, Image.Resampling.BOX))
    return Image.fromarray(np.interp(pixels, np.percentile(pixels, (0.5, 99.8)), (0, 255)).astype(np.uint8))


def report_data(rows: Iterable[PageRow]) -> dict[str, Any]:
    """The data for the report's scripts. Words that many knees' measurements share are stored once."""
    wordings: dict[tuple[Any, ...], int] = {}
    packed = [row | {"measurements": [_packed(it, wordings) for it in row.get("measurements", ())]} for row in rows]
    return {"rows": packed, "wordings": list(wordings), "pictures": PICTURES}


def _packed(measurement: dict[str, Any], wordings: dict[tuple[Any, ...], int]) -> tuple[Any, ...]:
    """The number of a measurement's wording, which is added if it is new; its values; and its shapes' places."""
    readouts, shapes = measurement["readouts"], measurement["shapes"]
    labels, kinds = tuple(label for label, _ in readouts), tuple((it["kind"], it["part"]) for it in shapes)
    wording = measurement["title"], measurement["version"], measurement["remark"], labels, kinds
    number = wordings.setdefault(wording, len(wordings))
    return number, [text for _, text in readouts], [(it["bounds"], it["packed"]) for it in shapes]


def write_report(
    results: ResultsFolder, films: Sequence[FilmRecord], not_images: int = 0, has_table: bool = True
) -> Path:
    """Write ``report.html`` for all of a folder's films, and a count of files that are no images."""
    measurements = results.request.measurements
    rows = (page_row(film, index, knee, measurements) for film in films for index, knee in enumerate(film.knees))
    page = results_page(
        "report.html", results, report_data(rows), overview(films, not_images) | {"has_table": has_table}
    )
    path = results.path / REPORT
    with atomic(path) as partial:
        partial.write_bytes(page)
    return path
