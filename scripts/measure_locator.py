"""Measure finding and refusing on the evaluation sets: python -m scripts.measure_locator DATA [--sheets DIR]"""

import argparse
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.stats import binomtest, bootstrap
from sklearn.metrics import roc_auc_score

from monai_siamgap import Grader
from monai_siamgap.inference.drawing import contact_sheet, show_film
from monai_siamgap.inference.finding import Reading
from monai_siamgap.radiographs.boxes import Box
from monai_siamgap.training.intervals import interval


def share(outcomes: Iterable[object]) -> dict[str, float]:
    """A share with Wilson's 95 % interval."""
    passed = [bool(outcome) for outcome in outcomes]
    low, high = binomtest(sum(passed), len(passed)).proportion_ci(method="wilson")
    return {"value": sum(passed) / len(passed), "low": low, "high": high, "of": len(passed)}


def tile(reading: Reading) -> tuple[Image.Image, str]:
    """A film with its boxes."""
    assert reading.film is not None
    whole = Box.whole(reading.film.pixels)
    picture = show_film(reading.film, reading.findings[0].box or whole, 236).convert("RGB")
    for finding in reading.findings:
        if finding.box:
            box = finding.box.scaled(picture.width / whole.width, picture.height / whole.height)
            ImageDraw.Draw(picture).rectangle(box, outline="red" if finding.reason else "gold")
    return picture, f"{reading.path.stem} {[finding.grade for finding in reading.findings]}"


def measure(grader: Grader, data: Path, sheets: Path | None = None) -> dict[str, dict[str, float]]:
    """Each rate by name. The views are enlarged twice, since their knees are only about 100 px wide."""

    def graded(name: str, files: Sequence[Path]) -> list[list[dict]]:
        rows, tiles = [], []
        for reading in grader.read(files):
            rows.append([row for row in reading.rows() if row["status"] == "graded"])
            if sheets and reading.film and name != "crops":
                tiles.append(tile(reading))
        for start in range(0, len(tiles), 60):
            assert sheets is not None
            contact_sheet(tiles[start : start + 60], 10).save(sheets / f"{name}-{start // 60}.png")
        return rows

    def views(name: str) -> list[list[dict]]:
        with tempfile.TemporaryDirectory() as folder:
            for path in data.glob(f"views/{name}/*"):
                film = Image.open(path).convert("L")
                film.resize((2 * film.width, 2 * film.height)).save(Path(folder, f"{path.stem}.tif"))
            return graded(name, sorted(Path(folder).iterdir()))

    files = sorted(data.glob("external/*/*"))
    strips = graded("external", files)
    pairs = [(int(file.parent.name[0]) >= 2, rows) for file, rows in zip(files, strips, strict=True) if rows]
    truth, score = [oa for oa, _ in pairs], [np.mean([row["p_oa"] for row in rows]) for _, rows in pairs]
    drawn = bootstrap((truth, score), roc_auc_score, paired=True, n_resamples=500, method="percentile", random_state=0)
    frontal = [len(rows) == 1 for rows in views("frontal-one-knee")] + [
        len(rows) == 2 for rows in views("frontal-two-knees")
    ]
    others = {name: [not rows for rows in views(name)] for name in ("lateral", "skyline", "other-parts")}
    films, not_knees, crops = (
        graded(name, sorted(data.glob(pattern)))
        for name, pattern in (("films", "whole-films/*"), ("not-knees", "not-knees/*"), ("crops", "oai-crops/val/*/*"))
    )
    return {
        "whole films with one knee graded": share(len(rows) == 1 for rows in films),
        "strips with a knee graded": share(strips),
        "strips: AUC of p_oa": interval(roc_auc_score(truth, score), drawn.bootstrap_distribution) | {"of": len(truth)},
        "frontal views with the right number graded": share(frontal),
        "other views without a grade": share(it for outcomes in others.values() for it in outcomes),
        **{f"  of these, {name}": share(outcomes) for name, outcomes in others.items()},
        "chest and lower leg without a knee": share(not rows for rows in not_knees),
        "validation crops graded as they are": share(
            [[row[edge] for edge in Box._fields] for row in rows] == [[0, 0, 299, 299]] for rows in crops
        ),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sheets", type=Path, help="an existing folder for contact sheets")
    options = parser.parse_args()
    for title, rate in measure(Grader(), options.data, options.sheets).items():
        print(f"{title:44}", "{value:.3f} ({low:.3f} to {high:.3f}) of {of}".format(**rate))
