"""The report: one HTML page and a folder of pictures, which open without a network."""

from collections import Counter
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from PIL import Image, ImageFilter

from monai_siamgap import __version__
from monai_siamgap.files import atomic
from monai_siamgap.findings.finding import UNCERTAIN_BELOW, Reading, lead
from monai_siamgap.findings.pictures import overlay, show_film
from monai_siamgap.findings.results import Results
from monai_siamgap.grades import KL_NAMES
from monai_siamgap.radiographs.boxes import Box

PICTURES = "report_files"
_FILM_SIDE = 640


def save_pictures(reading: Reading, folder: Path, key: str) -> dict[str, Any]:
    """Save the film, and each graded knee with and without its map. Returns what the page needs besides the rows."""
    boxes = [finding.box for finding in reading.findings if finding.box]
    if not (reading.film and boxes):
        return {}
    folder /= PICTURES
    folder.mkdir(exist_ok=True)
    whole = Box.whole(reading.film.pixels)
    film = show_film(reading.film, boxes[0], _FILM_SIDE)
    # Names are often burnt into a film's margins, so only its knees stay sharp.
    veiled = film.filter(ImageFilter.GaussianBlur(max(film.size) / 70))
    for box in boxes:
        x0, y0, x1, y1 = map(round, box.within(whole).scaled(film.width / whole.width, film.height / whole.height))
        veiled.paste(film.crop((x0, y0, x1, y1)), (x0, y0))
    veiled.save(folder / f"{key}.jpg", quality=80)
    for index, finding in enumerate(reading.findings):
        if finding.crop is not None and finding.heat is not None:
            Image.fromarray(finding.crop[0].numpy()).save(folder / f"{key}-{index}.jpg", quality=90)
            overlay(finding.crop, finding.heat).save(folder / f"{key}-{index}-map.jpg", quality=85)
    return {"size": [whole.width, whole.height]}


def write_report(results: Results) -> Path:
    """Write ``report.html`` for all that an output folder holds."""
    rows = [
        row | {"key": entry["key"], "index": index, "size": entry.get("size")}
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
        request=results.request,
        names=KL_NAMES,
        margin=UNCERTAIN_BELOW,
        pictures=PICTURES,
        version=__version__,
    )
    path = results.folder / "report.html"
    with atomic(path) as partial:
        partial.write_text(page, encoding="utf-8")
    return path
