"""Evaluating a bundle on labelled knees, and writing the result."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ignite.distributed import get_rank

from monai_siamgap.datasets import CropDataset, LabelledDataset, checking
from monai_siamgap.errors import UserError
from monai_siamgap.files import write_csv, write_json
from monai_siamgap.grades import PROBABILITY_COLUMNS, probability_cells
from monai_siamgap.inference.pipeline import Pipeline
from monai_siamgap.training.collecting import collect_predictions
from monai_siamgap.training.metrics import Predictions
from monai_siamgap.training.plots import save_plots

logger = logging.getLogger(__name__)

_SPLIT_NAMES = {"val": "validation split", "test": "test split", "all": "whole dataset", "folds": "pooled folds"}


def refuse_seen(dataset: CropDataset, digests: Collection[str], why: str) -> None:
    """Stop if a held-out knee is among those that a model learns from, since its metrics would be optimistic."""
    if seen := dataset.among(digests):
        raise UserError(f"{seen[0]} {why}")


def optimism(summary: dict[str, Any]) -> str:
    """A sentence for metrics of knees that were not held out from the starting weights; else nothing."""
    seen = summary.get("knees_seen_before")
    return f"These metrics are optimistic: earlier weights learnt from {seen} validation knees." if seen else ""


def evaluate(
    evaluator: Any, pipeline: Pipeline, cohort: LabelledDataset, split: str, output_dir: str, check_crops: bool
) -> dict[str, Any]:
    """Run an evaluator of a pipeline on a split of a cohort, and write what it found into a folder."""
    bundle = pipeline.bundle
    for name in ("metrics.json", "knees.csv"):
        if Path(output_dir, name).exists():
            raise UserError(f"{output_dir} already holds {name}; choose another --output_dir")
    if Path(output_dir, "run.json").exists() and Path(output_dir).resolve() != bundle.root.parent:
        raise UserError(f"{output_dir} holds another model's training; choose another --output_dir")
    if cohort.grades != bundle.grades:
        raise UserError(f"the bundle is evaluated on its own grades, {bundle.grades}; drop --grades")
    dataset = evaluator.data_loader.dataset
    refuse_seen(dataset, bundle.trained_on(), "is one of this model's training knees; evaluate on held-out knees")
    files = [record["image"] for record in dataset.data] if check_crops else []
    non_crops = checking.check_crops(files, bundle, str(evaluator.state.device))
    predictions = collect_predictions(evaluator, cohort.grades)
    if get_rank():
        return {}
    summary = write_evaluation(predictions, dataset.data, split, Path(output_dir), model=pipeline.version)
    checking.write_non_crops(non_crops, Path(output_dir))
    logger.info("Metrics, a row per knee and plots are in %s", Path(output_dir).resolve())
    return summary


def write_evaluation(
    predictions: Predictions, records: Sequence[dict[str, Any]], split: str, folder: Path, **facts: Any
) -> dict[str, Any]:
    """Log the metrics, and write ``metrics.json`` (which is returned), ``knees.csv`` and the plots."""
    grades = predictions.grades
    summary: dict[str, Any] = facts | {
        "split": split,
        "knees": len(records),
        "patients": len(set(predictions.patients)),
        "grades": grades,
        "metrics": predictions.intervals(),
        "missing_metrics": predictions.missing_metrics(),
        "confusion": predictions.confusion.tolist(),
    }
    rows = [
        [
            it["file"],
            grades[it["label"]],
            grades[row.argmax()],
            *probability_cells(grades, row),
            it["patient"],
            it["side"],
        ]
        for it, row in zip(records, predictions.probabilities, strict=True)
    ]
    write_csv(folder / "knees.csv", ["file", "label", "grade", *PROBABILITY_COLUMNS, "patient", "side"], rows)
    write_json(folder / "metrics.json", summary)
    subject = f"{_SPLIT_NAMES[split]}, {summary['knees']} knees of {summary['patients']} patients"
    save_plots(predictions, subject, folder)
    logger.info("Evaluated on the %s (95 %% intervals; early_oa is KL-0 against KL-2, oa is KL-2 and above):", subject)
    for name, metric in summary["metrics"].items():
        logger.info("  %-27s %6.3f  (%.3f to %.3f)", name, metric["value"], metric["low"], metric["high"])
    missing = summary["missing_metrics"]
    for why in dict.fromkeys(missing.values()):
        logger.warning("Missing, because %s: %s", why, ", ".join(name for name in missing if missing[name] == why))
    if warning := optimism(summary):
        logger.warning(warning)
    return summary
