"""``siamgap demo``: the whole product on drawn knees."""

import logging
from pathlib import Path

from monai_siamgap.bundles import Bundle
from monai_siamgap.datasets.phantoms import write_phantoms
from monai_siamgap.files import require_empty
from monai_siamgap.inference import Grader
from monai_siamgap.prediction import predict
from monai_siamgap.study.summarizing import summarize
from monai_siamgap.workflow import run_config

logger = logging.getLogger(__name__)

_NOTICE = "These are drawn phantoms, not real knees. The demo's metrics and model say nothing about real ones."


def run_demo(output: Path) -> None:
    """Draw phantoms, train on them, evaluate, and write a report and a cohort summary, all into a new folder."""
    require_empty(output)
    phantoms, run = output / "phantoms", output / "training"
    logger.info("%s\n\n1/5 Drawing phantoms in %s", _NOTICE, phantoms)
    write_phantoms(phantoms, {"train": 32, "val": 5, "test": 6})
    logger.info("\n2/5 Training a small Siamese-GAP network")
    own_store = f"sqlite:///{run.resolve().as_posix()}/mlflow.db"  # keep the demo off the user's server
    settings = {"epochs": 12, "val_interval": 4, "batch_size": 8, "resolutions": 64, "tracking_uri": own_store}
    data = {"dataset_dir": phantoms, "check_crops": False}
    # Two blocks are enough for phantoms, and see so little at a time that their maps are sharp.
    settings |= {"network_def#levels": [1, 2], "network_def#pooling": "both", "learning_rate": 0.005}
    run_config(Bundle(), "train.yaml", output_dir=run, **data, **settings)
    logger.info("\n3/5 Evaluating")
    run_config(Bundle(run), "train.yaml", "evaluate.yaml", output_dir=output / "evaluation", **data)
    logger.info("\n4/5 Grading the test phantoms, with Grad-CAM")
    summary = predict(phantoms / "test", output / "predictions", Grader(run, locate=False))
    assert summary.report is not None
    logger.info("\n5/5 Summing up the cohort, with the phantoms' own grades as its readings")
    summarize(output / "predictions", output / "cohort", labels=phantoms / "test")
    logger.info("\n%s\nOpen the report: %s", _NOTICE, summary.report.resolve().as_uri())
