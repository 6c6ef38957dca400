"""The report: one HTML page and a folder of pictures, which open without a network."""

from collections import Counter
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from PIL import Image

from monai_siamgap import __version__
from monai_siamgap.errors import ReasonCode
from monai_siamgap.files import atomic
from monai_siamgap.grades import KL_NAMES
from monai_siamgap.inference.drawing import show_film, tint
from monai_siamgap.inference.finding import UNCERTAIN_BELOW, Reading, lead
from monai_siamgap.inference.results.folder import NOT_IMAGES, PICTURES, REPORT
from monai_siamgap.inference.results.journal import Results
from monai_siamgap.inference.writers.veiling import save_jpeg, veil, veil_crop
from monai_siamgap.radiographs.boxes import Box

_FILM_SIDE = 640


def save_pictures(reading: Reading, folder: Path, key: str) -> dict[str, Any]:
    """Save the film, and each graded knee with and without its map. Returns what the page needs besides the rows."""
    boxes = [finding.box for finding in reading.findings if finding.box]
    if not (reading.film and boxes):
        return {}
    folder /= PICTURES
    whole = Box.whole(reading.film.pixels)
    film = show_film(reading.film, boxes[0], _FILM_SIDE)
    knees = [it.box for it in reading.findings if it.box and it.reason_code in ("", ReasonCode.REPLACED)]
    film = veil(film, (box.scaled(film.width / whole.width, film.height / whole.height) for box in knees))
    save_jpeg(film, folder / f"{key}.jpg", 80)
    for index, finding in enumerate(reading.findings):
        if finding.crop is not None and finding.heat is not None:
            crop = veil_crop(Image.fromarray(finding.crop[0].numpy()))
            save_jpeg(crop, folder / f"{key}-{index}.jpg", 90)
            save_jpeg(tint(crop, finding.heat[0].numpy()), folder / f"{key}-{index}-map.jpg", 85)
    return {"size": [whole.width, whole.height]}


def write_report(results: Results, not_images: int = 0) -> Path:
    """Write ``report.html`` for all that an output folder holds, and a count of files that are no images."""
    rows = [
        row | {"key": entry["key"], "index": index, "size": entry.get("size"), "unwritten": entry.get("unwritten", [])}
        for entry in results.entries()
        for index, row in enumerate(entry["rows"])
    ]
    graded = [row for row in rows if row["status"] == "graded"]
    for row in graded:
        row["uncertain"] = lead(row) < UNCERTAIN_BELOW
    templates = Environment(loader=PackageLoader(__package__), autoescape=True)
    page = templates.get_template("report.html").render(
        rows=rows,
        files=len({row["key"] for row in rows}),
        graded=graded,
        by_grade=Counter(row["grade"] for row in graded),
        reasons=Counter(row["reason"] for row in rows if row["reason"]).most_common(),
        not_images=not_images,
        not_images_list=NOT_IMAGES,
        unwritten=len({row["key"] for row in rows if row["unwritten"]}),
        request=results.request,
        names=KL_NAMES,
        margin=UNCERTAIN_BELOW,
        pictures=PICTURES,
        version=__version__,
    )
    path = results.folder / REPORT
    with atomic(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="backslashreplace")
    return path
