"""Measure finding and refusing on the evaluation sets: python -m scripts.measure_locator DATA [--sheets DIR]"""

import argparse
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from monai_siamgap import Grader
from monai_siamgap.anatomy.findings import FilmResult
from monai_siamgap.outputs.drawing import contact_sheet, show_film
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.stats.bootstrap import resampled_knees
from monai_siamgap.stats.intervals import interval

Knees = list[KneeRecord]
Rates = Iterator[tuple[str, dict[str, float]]]


def share(outcomes: Iterable[object]) -> dict[str, float]:
    """A share with Wilson's 95 % interval."""
    passed = [bool(outcome) for outcome in outcomes]
    low, high = binomtest(sum(passed), len(passed)).proportion_ci(method="wilson")
    return {"value": sum(passed) / len(passed), "low": low, "high": high, "of": len(passed)}


def tile(result: FilmResult) -> tuple[Image.Image, str]:
    """A film with its boxes."""
    assert result.film is not None
    whole, boxes = Box.whole(result.film.pixels), [(it.box, it.reason) for it in result.findings if it.box]
    picture = show_film(result.film, boxes[0][0] if boxes else whole, 236).convert("RGB")
    for box, reason in boxes:
        box = box.scaled(picture.width / whole.width, picture.height / whole.height)
        ImageDraw.Draw(picture).rectangle(box, outline="red" if reason else "gold")
    return picture, " ".join(f"{it.side}{it.reason_code or it.grade}" for it in result.findings)


def graded(knees: Knees) -> Knees:
    return [knee for knee in knees if knee.grade is not None]


def enlarged(film: Image.Image) -> Image.Image:
    """The views' knees are only about 100 px wide."""
    return ImageOps.scale(film, 2)


class Survey:
    """Grades the evaluation sets below ``data``, and draws contact sheets into ``sheets`` if that is a folder."""

    def __init__(self, grader: Grader, data: Path, sheets: Path | None = None) -> None:
        self.grader, self.data, self.sheets = grader, data, sheets
        self.natural: Knees = []

    def rates(self) -> dict[str, dict[str, float]]:
        """Each rate by name."""
        rates = dict([*self._films(), *self._strips(), *self._views(), *self._crops()])
        codes = [knee.reason_code for knee in self.natural if knee.box]
        return rates | {"natural knees not called replaced": share(code != "replaced" for code in codes)}

    def _knees(self, pattern: str, change: Callable | None = None, sheet: str = "", every: int = 1) -> list[Knees]:
        """The knees of some files, or of changed copies, whose names tell nothing."""
        with tempfile.TemporaryDirectory() as folder:
            files = sorted(self.data.glob(pattern))[::every]
            for index, file in enumerate(files if change else ()):
                files[index] = Path(folder, f"{index}.bmp")
                change(Image.open(file).convert("L")).save(files[index])  # type: ignore[misc]
            films, tiles = [], []
            for result in self.grader.read(files):
                films.append([knee.record for knee in result.findings])
                tiles += [tile(result)] if self.sheets and sheet else []
        for start in range(0, len(tiles), 60):
            contact_sheet(tiles[start : start + 60], 10).save(f"{self.sheets}/{sheet}-{start // 60}.png")
        return films

    def _films(self) -> Rates:
        films = self._knees("whole-films/*", sheet="films")
        self.natural += [knee for knees in films for knee in knees]
        yield "whole films with one knee graded", share(len(graded(knees)) == 1 for knees in films)
        yield "whole films without a second row", share(len(knees) == 1 for knees in films)
        same = []
        for degrees in (90, 180):
            turned = self._knees("whole-films/*", lambda film, by=degrees: film.rotate(by, expand=True), every=2)
            pairs = [(graded(one), graded(other)) for one, other in zip(films[::2], turned, strict=True) if graded(one)]
            same += [
                other and all(abs(one[0].probabilities[k] - other[0].probabilities[k]) <= 0.05 for k in range(5))
                for one, other in pairs
            ]
        yield "turned films within 0.05 of the upright", share(same)

    def _strips(self) -> Rates:
        grades = [int(file.parent.name[0]) for file in sorted(self.data.glob("external/*/*"))]
        strips = self._knees("external/*/*", sheet="strips")
        self.natural += [knee for knees in strips for knee in knees]
        by_grade = list(zip(grades, map(graded, strips), strict=True))
        yield "strips with a knee graded", share(knees for _, knees in by_grade)
        for grade in range(5):
            yield f"  of these, KL-{grade}", share(knees for label, knees in by_grade if label == grade)
        truth = np.array([label >= 2 for label, knees in by_grade if knees])
        score = np.array([np.mean([knee.p_oa or 0 for knee in knees]) for _, knees in by_grade if knees])
        drawn = [roc_auc_score(truth[films], score[films]) for films in resampled_knees(np.arange(len(truth)))]
        auc = interval(roc_auc_score(truth, score), drawn)
        yield "strips: AUC of p_oa", auc | {"of": len(truth)}

    def _views(self) -> Rates:
        one, two = (self._knees(f"views/frontal-{name}/*", enlarged, name) for name in ("one-knee", "two-knees"))
        self.natural += [knee for knees in one + two for knee in knees]
        counts = [len(knees) == len(graded(knees)) == count for count, films in ((1, one), (2, two)) for knees in films]
        yield "frontal views with the right number graded", share(counts)
        cut = []
        for left, right in ((0.3, 1), (0, 0.7)):
            cut += self._knees(
                "views/frontal-two-knees/*",
                lambda film, a=left, b=right: enlarged(film.crop((a * film.width, 0, b * film.width, film.height))),
                f"cut-{left}",
            )
        yield "two-knee films cut through a leg, with two rows", share(len(knees) == 2 for knees in cut)
        others = {
            name: self._knees(f"views/{name}/*", enlarged, name) for name in ("lateral", "skyline", "other-parts")
        }
        yield "other views without a grade", share(not graded(knees) for films in others.values() for knees in films)
        for name, films in others.items():
            yield f"  of these, {name}", share(not graded(knees) for knees in films)
        yield "chest and lower leg without a knee", share(not graded(knees) for knees in self._knees("not-knees/*"))

    def _crops(self) -> Rates:
        sides = [file.stem[-1] for file in sorted(self.data.glob("oai-crops/val/*/*"))]
        crops = self._knees("oai-crops/val/*/*", Image.Image.copy)
        self.natural += [knee for knees in crops for knee in knees]
        boxes = [[knee.box for knee in graded(knees)] for knees in crops]
        # One has a black border of 8 px.
        yield (
            "validation crops graded as they are",
            share(it in ([(0, 0, 299, 299)], [(8, 0, 299, 299)]) for it in boxes),
        )
        given = [(knees[0].side, side) for knees, side in zip(crops, sides, strict=True)]
        yield "crops without a name that get a side", share(ours for ours, _ in given)
        yield "  of these, the right one", share(ours == side for ours, side in given if ours)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sheets", type=Path, help="an existing folder for contact sheets")
    options = parser.parse_args()
    for title, rate in Survey(Grader(), options.data, options.sheets).rates().items():
        print(f"{title:50}", "{value:.3f} ({low:.3f} to {high:.3f}) of {of}".format(**rate))
