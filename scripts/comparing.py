"""Comparing two models on the same knees."""

import csv
import json
from pathlib import Path

import torch

from monai_siamgap.datasets import Cohort
from monai_siamgap.training.metrics import Predictions, interval


def read_evaluation(folder: Path, dataset: Path) -> Predictions:
    """What a training's ``validation`` folder, or an evaluation's output, says of each knee of a dataset."""
    summary = json.loads((folder / "metrics.json").read_bytes())
    grades = summary["grades"]
    with (folder / "knees.csv").open(newline="", encoding="utf-8") as stream:
        rows = [[float(row[f"p_kl{grade}"]) for grade in grades] for row in csv.DictReader(stream)]
    logits = torch.tensor(rows, dtype=torch.float64).clamp(min=1e-300).log()
    return Predictions.of(logits, Cohort(dataset, grades).records(summary["split"]), grades)


def difference(one: Predictions, other: Predictions, figure: str) -> dict[str, float]:
    """One model's figure minus another's, with an interval from the same bootstrap samples of the patients."""
    drawn = [(one[knees].metrics(), other[knees].metrics()) for knees in one.resamples()]
    gaps = [ours[figure] - theirs[figure] for ours, theirs in drawn if figure in ours]
    return interval(one.metrics()[figure] - other.metrics()[figure], gaps)
