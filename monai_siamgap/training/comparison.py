"""Reading evaluations back: to pool a cross-validation's folds, and to compare two models on the same knees."""

import csv
import json
from pathlib import Path
from typing import Any, NamedTuple

import torch

from monai_siamgap.errors import UserError
from monai_siamgap.files import from_cell, short_hash
from monai_siamgap.records.ids import patient_of
from monai_siamgap.training.metrics import Predictions

_FEW_PATIENTS = 30


class Evaluation(NamedTuple):
    """A record for each knee, as the dataset gives them, with its ``probabilities`` of the ``grades``."""

    records: list[dict[str, Any]]
    grades: list[int]

    @property
    def predictions(self) -> Predictions:
        probabilities = torch.tensor([it["probabilities"] for it in self.records], dtype=torch.float64)
        return Predictions.of(probabilities.clamp(min=1e-300).log(), self.records, self.grades)


def read_evaluation(folder: Path) -> Evaluation:
    """An evaluation's output, a training's validation, or the pooled validations of the folds in a folder."""
    for place in (folder, folder / "validation"):
        if (place / "metrics.json").is_file() and (place / "knees.csv").is_file():
            return _read(place)
    runs = [path.parent for path in sorted(folder.glob("*/run.json")) if _record(path.parent)["settings"].get("folds")]
    if not runs:
        raise UserError(f"{folder} holds no evaluation, finished training or cross-validation")
    if not (folds := finished_folds(runs[0])) or len(folds) != len(runs):
        raise UserError(f"{folder} must hold each fold of one cross-validation once, and finished")
    return pool(folds)


def finished_folds(run: Path) -> list[Path]:
    """A fold and the runs beside it that differ only in their fold, if they validated each knee once; else none."""

    def study(folder: Path) -> tuple[dict[str, Any], set[tuple[str, ...]]]:
        with (folder / "split.csv").open(newline="", encoding="utf-8") as stream:
            return _record(folder)["settings"] | {"fold": None}, {tuple(row[:3]) for row in csv.reader(stream)}

    ours, count = study(run), _record(run)["settings"]["folds"]
    validated = (path.parents[1] for path in sorted(run.parent.glob("*/validation/metrics.json")))
    like = (it for it in validated if (it / "run.json").is_file() and study(it) == ours)
    folds = {_record(it)["settings"]["fold"] % count: it for it in like}
    files = [knee["file"] for it in folds.values() for knee in _read(it / "validation").records]
    return list(folds.values()) if len(folds) == count and len(set(files)) == len(files) else []


def cross_validation_name(folds: list[Path]) -> str:
    """A name for their settings and data, which stays if a fold is trained again."""
    records = list(map(_record, folds))
    return f"folds-{short_hash([records[0]['settings'] | {'fold': None}, sorted(it['fingerprint'] for it in records)])}"


def pool(folds: list[Path]) -> Evaluation:
    """Each knee as the fold that did not train on it graded it."""
    parts = [_read(fold / "validation") for fold in folds]
    return Evaluation(sorted((it for part in parts for it in part.records), key=lambda it: it["file"]), parts[0].grades)


def seen_before(folds: list[Path]) -> int:
    """How many of their validation knees earlier weights had learnt from."""
    return sum(json.loads((it / "validation/metrics.json").read_bytes()).get("knees_seen_before", 0) for it in folds)


def compare(first: Path, second: Path | None = None) -> str:
    """A table of one evaluation's metrics, or of two and their differences.

    Raises:
        UserError: if they are not of the same knees and grades.
    """
    evaluations = [read_evaluation(folder) for folder in (first, second) if folder]
    evaluations = [it._replace(records=sorted(it.records, key=lambda knee: knee["file"])) for it in evaluations]
    if evaluations[0].grades != evaluations[-1].grades:
        raise UserError(f"the evaluations are of other grades: {evaluations[0].grades} and {evaluations[-1].grades}")
    ours, theirs = ({(knee["file"], knee["label"]) for knee in evaluations[at].records} for at in (0, -1))
    if ours != theirs:
        raise UserError(
            f"the evaluations differ in their knees or labels, such as {min(ours ^ theirs)[0]}; "
            "evaluate both models on the same dataset and split"
        )
    legend = "".join(f"{name}: {folder}\n" for name, folder in zip("AB", (first, second), strict=True) if folder)
    return legend + comparison_table(dict(zip("AB", (it.predictions for it in evaluations), strict=False)))


def comparison_table(models: dict[str, Predictions]) -> str:
    """The metrics of one or two models on the same knees, and the second one's minus the first one's."""
    (first, *second), names = models.values(), list(models)
    columns = {name: predictions.intervals() for name, predictions in models.items()}
    if second:
        columns[f"{names[1]} - {names[0]}, paired"] = second[0].differences(first)
    patients = len(set(first.patients))
    lines = [f"{len(first.labels)} knees of {patients} patients, with 95 % intervals by patient"]
    lines.append(f"{'':28}" + "".join(f"{name:28}" for name in columns))
    for metric in columns[names[0]]:
        cells = (
            "{value:.3f} ({low:.3f} to {high:.3f})".format(**it[metric]) if metric in it else ""
            for it in columns.values()
        )
        lines.append(f"{metric:28}" + "".join(f"{cell:28}" for cell in cells))
    if second and patients < _FEW_PATIENTS:
        lines.append("With so few patients, the paired intervals are too narrow.")
    return "\n".join(line.rstrip() for line in lines)


def _record(run: Path) -> dict[str, Any]:
    return json.loads((run / "run.json").read_bytes())


def _read(folder: Path) -> Evaluation:
    grades = json.loads((folder / "metrics.json").read_bytes())["grades"]
    try:
        with (folder / "knees.csv").open(newline="", encoding="utf-8-sig") as stream:
            return Evaluation([_knee(row, grades) for row in csv.DictReader(stream)], grades)
    except (KeyError, ValueError, TypeError) as error:
        raise UserError(f"{folder / 'knees.csv'} is not as its evaluation wrote it; evaluate again") from error


def _knee(row: dict[str, str], grades: list[int]) -> dict[str, Any]:
    file = from_cell(row["file"])
    return {
        "file": file,
        "label": grades.index(int(row["label"])),
        "probabilities": [float(row[f"p_kl{grade}"]) for grade in grades],
        "patient": from_cell(row.get("patient") or patient_of(Path(file))),  # older evaluations have none
        "side": row.get("side", ""),
    }
