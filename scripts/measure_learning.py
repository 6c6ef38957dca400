"""Learn narrowing that is cut from people's landmarks, as a user would: python -m scripts.measure_learning DATA"""

import argparse
import csv
import hashlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from monai_siamgap import Grader, predict
from monai_siamgap.files import write_csv
from monai_siamgap.learning.learning import learn
from monai_siamgap.stats.agreement import confusion, kappa
from scripts.measure_joint_space import by_patient
from scripts.measure_landmarks import by_people

_COLUMNS = ("narrowing_medial", "narrowing_lateral")
_CUTS = (10, 25, 50)  # the percentiles of a compartment's gap below which the levels 3, 2 and 1 begin


def narrowing(data: Path) -> dict[Path, list[int]]:
    """The levels of each crop that has landmarks, with the patients in a fixed random order."""
    with (data / "landmarks.csv").open() as stream:
        rows = sorted(csv.DictReader(stream), key=lambda row: hashlib.sha256(row["knee"][:-1].encode()).digest())
    crops, gaps = {it.stem: it for it in data.glob("oai-crops/*/*/*")}, np.array([by_people(row)[:2] for row in rows])
    levels = (gaps[:, None] < np.percentile(gaps, _CUTS, axis=0)).sum(1)
    return {crops[row["knee"]]: own for row, own in zip(rows, levels.tolist(), strict=True)}


def on_other_patients(data: Path, scratch: Path, knees: int = 200) -> Iterator[tuple[str, dict[str, float]]]:
    """The quadratic kappa on the patients that the table did not have, as they are and mirrored."""
    levels = narrowing(data)
    taught = list(levels)[:knees]
    others = [it for it in levels if it.stem[:-1] not in {known.stem[:-1] for known in taught}]
    write_csv(scratch / "labels.csv", ["file", *_COLUMNS], ([it.name, *levels[it]] for it in taught))
    predict(taught, scratch / "results", report=False)
    learn(scratch / "results", scratch / "labels.csv", "narrowing", scratch / "bundle")
    mirrored, grader = [scratch / f"{it.stem}.bmp" for it in others], Grader(scratch / "bundle")
    for file, copy in zip(others, mirrored, strict=True):
        ImageOps.mirror(Image.open(file).convert("L")).save(copy)
    for title, files in (("", others), (", mirrored", mirrored)):
        rows = [result.rows()[0] for result in grader.read(files)]
        for at, column in enumerate(_COLUMNS):
            known = [
                (it, levels[it][at], row[column])
                for it, row in zip(others, rows, strict=True)
                if row[column] is not None
            ]
            yield column + title, by_patient(_kappa, *zip(*known, strict=True))


def _kappa(one: np.ndarray, other: np.ndarray) -> float:
    return float(kappa(confusion(one, other)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        for title, figure in on_other_patients(parser.parse_args().data, Path(folder)):
            print("{}: {value:.3f} ({low:.3f} to {high:.3f}; {of} knees)".format(title, **figure), flush=True)


if __name__ == "__main__":
    main()
