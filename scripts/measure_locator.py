"""Measure finding and refusing on the evaluation sets: python -m scripts.measure_locator DATA [--sheets DIR]"""

import argparse
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from scipy.stats import binomtest, bootstrap
from sklearn.metrics import roc_auc_score

from monai_siamgap import Grader
from monai_siamgap.anatomy.findings import FilmResult
from monai_siamgap.outputs.drawing import contact_sheet, show_film
from monai_siamgap.records.boxes import Box
from monai_siamgap.stats.intervals import interval

Rows = list[dict[str, Any]]
Rates = Iterator[tuple[str, dict[str, float]]]


def share(outcomes: Iterable[object]) -> dict[str, float]:
    """A share with Wilson's 95 % interval."""
    passed = [bool(outcome) for outcome in outcomes]
    low, high = binomtest(sum(passed), len(passed)).proportion_ci(method="wilson")
    return {"value": sum(passed) / len(passed), "low": low, "high": high, "of": len(passed)}


def tile(reading: FilmResult) -> tuple[Image.Image, str]:
    """A film with its boxes."""
    assert reading.film is not None
    whole, boxes = Box.whole(reading.film.pixels), [(it.box, it.reason) for it in reading.findings if it.box]
    picture = show_film(reading.film, boxes[0][0] if boxes else whole, 236).convert("RGB")
    for box, reason in boxes:
        box = box.scaled(picture.width / whole.width, picture.height / whole.height)
        ImageDraw.Draw(picture).rectangle(box, outline="red" if reason else "gold")
    return picture, " ".join(f"{it.side}{it.reason_code or it.grade}" for it in reading.findings)


def graded(rows: Rows) -> Rows:
    return [row for row in rows if row["status"] == "graded"]


def enlarged(film: Image.Image) -> Image.Image:
    """The views' knees are only about 100 px wide."""
    return ImageOps.scale(film, 2)


class Survey:
    """Grades the evaluation sets below ``data``, and draws contact sheets into ``sheets`` if that is a folder."""

    def __init__(self, grader: Grader, data: Path, sheets: Path | None = None) -> None:
        self.grader, self.data, self.sheets = grader, data, sheets
        self.natural: Rows = []

    def rates(self) -> dict[str, dict[str, float]]:
        """Each rate by name."""
        rates = dict([*self._films(), *self._strips(), *self._views(), *self._crops()])
        knees = [row["reason_code"] for row in self.natural if row["x0"] is not None]
        return rates | {"natural knees not called replaced": share(code != "replaced" for code in knees)}

    def _rows(self, pattern: str, change: Callable | None = None, sheet: str = "", every: int = 1) -> list[Rows]:
        """The rows of some files, or of changed copies, whose names tell nothing."""
        with tempfile.TemporaryDirectory() as folder:
            files = sorted(self.data.glob(pattern))[::every]
            for index, file in enumerate(files if change else ()):
                files[index] = Path(folder, f"{index}.bmp")
                change(Image.open(file).convert("L")).save(files[index])  # type: ignore[misc]
            rows, tiles = [], []
            for reading in self.grader.read(files):
                rows.append(reading.rows())
                tiles += [tile(reading)] if self.sheets and sheet else []
        for start in range(0, len(tiles), 60):
            contact_sheet(tiles[start : start + 60], 10).save(f"{self.sheets}/{sheet}-{start // 60}.png")
        return rows

    def _films(self) -> Rates:
        films = self._rows("whole-films/*", sheet="films")
        self.natural += [row for rows in films for row in rows]
        yield "whole films with one knee graded", share(len(graded(rows)) == 1 for rows in films)
        yield "whole films without a second row", share(len(rows) == 1 for rows in films)
        same = []
        for degrees in (90, 180):
            turned = self._rows("whole-films/*", lambda film, by=degrees: film.rotate(by, expand=True), every=2)
            pairs = [(graded(one), graded(other)) for one, other in zip(films[::2], turned, strict=True) if graded(one)]
            same += [
                other and all(abs(one[0][f"p_kl{k}"] - other[0][f"p_kl{k}"]) <= 0.05 for k in range(5))
                for one, other in pairs
            ]
        yield "turned films within 0.05 of the upright", share(same)

    def _strips(self) -> Rates:
        grades = [int(file.parent.name[0]) for file in sorted(self.data.glob("external/*/*"))]
        strips = self._rows("external/*/*", sheet="strips")
        self.natural += [row for rows in strips for row in rows]
        by_grade = list(zip(grades, map(graded, strips), strict=True))
        yield "strips with a knee graded", share(rows for _, rows in by_grade)
        for grade in range(5):
            yield f"  of these, KL-{grade}", share(rows for label, rows in by_grade if label == grade)
        truth = [label >= 2 for label, rows in by_grade if rows]
        score = [np.mean([row["p_oa"] for row in rows]) for _, rows in by_grade if rows]
        drawn = bootstrap(
            (truth, score), roc_auc_score, paired=True, n_resamples=500, method="percentile", random_state=0
        )
        auc = interval(roc_auc_score(truth, score), drawn.bootstrap_distribution)
        yield "strips: AUC of p_oa", auc | {"of": len(truth)}

    def _views(self) -> Rates:
        one, two = (self._rows(f"views/frontal-{name}/*", enlarged, name) for name in ("one-knee", "two-knees"))
        self.natural += [row for rows in one + two for row in rows]
        counts = [len(rows) == len(graded(rows)) == count for count, films in ((1, one), (2, two)) for rows in films]
        yield "frontal views with the right number graded", share(counts)
        cut = []
        for left, right in ((0.3, 1), (0, 0.7)):
            cut += self._rows(
                "views/frontal-two-knees/*",
                lambda film, a=left, b=right: enlarged(film.crop((a * film.width, 0, b * film.width, film.height))),
                f"cut-{left}",
            )
        yield "two-knee films cut through a leg, with two rows", share(len(rows) == 2 for rows in cut)
        others = {name: self._rows(f"views/{name}/*", enlarged, name) for name in ("lateral", "skyline", "other-parts")}
        yield "other views without a grade", share(not graded(rows) for films in others.values() for rows in films)
        for name, films in others.items():
            yield f"  of these, {name}", share(not graded(rows) for rows in films)
        yield "chest and lower leg without a knee", share(not graded(rows) for rows in self._rows("not-knees/*"))

    def _crops(self) -> Rates:
        sides = [file.stem[-1] for file in sorted(self.data.glob("oai-crops/val/*/*"))]
        crops = self._rows("oai-crops/val/*/*", Image.Image.copy)
        self.natural += [row for rows in crops for row in rows]
        boxes = [[Box(*(row[edge] for edge in Box._fields)) for row in graded(rows)] for rows in crops]
        # One has a black border of 8 px.
        yield (
            "validation crops graded as they are",
            share(it in ([(0, 0, 299, 299)], [(8, 0, 299, 299)]) for it in boxes),
        )
        given = [(rows[0]["side"], side) for rows, side in zip(crops, sides, strict=True)]
        yield "crops without a name that get a side", share(ours for ours, _ in given)
        yield "  of these, the right one", share(ours == side for ours, side in given if ours)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sheets", type=Path, help="an existing folder for contact sheets")
    options = parser.parse_args()
    for title, rate in Survey(Grader(), options.data, options.sheets).rates().items():
        print(f"{title:50}", "{value:.3f} ({low:.3f} to {high:.3f}) of {of}".format(**rate))
