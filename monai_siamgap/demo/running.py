"""``siamgap demo``: the whole product, on averaged knees and drawn phantoms."""

import logging
from pathlib import Path

from monai_siamgap.bundles import Bundle
from monai_siamgap.datasets.phantoms import write_phantoms
from monai_siamgap.demo.films import write_films
from monai_siamgap.files import require_empty
from monai_siamgap.prediction import predict
from monai_siamgap.study.summarizing import summarize
from monai_siamgap.workflow import run_config

logger = logging.getLogger(__name__)

_NOTICE = "These are averaged knees and drawn phantoms, not real knees. They say nothing about accuracy."


def run_demo(output: Path) -> None:
    """Train and evaluate on phantoms, then grade and sum up a made-up study, all in a new folder."""
    require_empty(output)
    logger.info("%s", _NOTICE)
    _train_on_phantoms(output)
    report = _grade_a_study(output)
    logger.info("\n%s\nOpen the report: %s", _NOTICE, report.resolve().as_uri())


def _train_on_phantoms(output: Path) -> None:
    phantoms, run = output / "phantoms", output / "training"
    logger.info("\n1/5 Drawing phantoms in %s", phantoms)
    write_phantoms(phantoms, {"train": 32, "val": 5, "test": 6})
    logger.info("\n2/5 Training a small Siamese-GAP network")
    own_store = f"sqlite:///{run.resolve().as_posix()}/mlflow.db"  # keep the demo off the user's server
    settings = {"epochs": 12, "val_interval": 4, "batch_size": 8, "resolutions": 64, "tracking_uri": own_store}
    data = {"dataset_dir": phantoms, "check_crops": False}
    # Two blocks are enough for phantoms, and see so little at a time that their maps are sharp.
    settings |= {"network_def#levels": [1, 2], "network_def#pooling": "both", "learning_rate": 0.005}
    run_config(Bundle(), "train.yaml", output_dir=run, **data, **settings)
    logger.info("\n3/5 Evaluating it on other phantoms")
    run_config(Bundle(run), "train.yaml", "evaluate.yaml", output_dir=output / "evaluation", **data)


def _grade_a_study(output: Path) -> Path:
    """Returns the report."""
    films, labels = output / "films", output / "labels.csv"
    logger.info("\n4/5 Grading DICOM films of averaged knees with the shipped model. One film shows no knee.")
    write_films(films, labels)
    summary = predict(films, output / "predictions")
    assert summary.report is not None
    logger.info("\n5/5 Summing up the cohort, with the grades that were averaged as its readings")
    summarize(output / "predictions", output / "cohort", labels=labels)
    return summary.report
