"""Remake the shipped weights: train a teacher, toughen it, distil the paper's network, and ship the better.

python -m scripts.make_weights DATASET [--work DIR] [--first BUNDLE]. The same command resumes.
"""

import argparse
import json
import logging
import shutil
from pathlib import Path
from typing import Any

from monai_siamgap import Bundle
from monai_siamgap.files import write_json
from monai_siamgap.workflow import run_config
from scripts.comparing import difference, read_evaluation

SIZE_LIMIT = 25_000_000  # the model zoo's
# The second toughening differs from the first, since unlike runs gain most by being averaged.
_SECOND_TOUGHENING = {
    "seed": 1,
    "epochs": 3,
    "learning_rate": 0.0002,
    "network#frozen_stages": 0,
    "augmentation#jpeg": 2.5,
    "loss#pull": 0.02,
}
_MEASURED = ("monai_version", "pytorch_version", "numpy_version", "eval_metrics", "validation", "training")


def choose(teacher: Path, student: Path, dataset: Path) -> Path:
    """The paper's network, unless the teacher fits and its validation log-loss is clearly lower."""
    learnt, taught = (read_evaluation(run / "validation", dataset) for run in (student, teacher))
    gap = difference(learnt, taught, "log_loss")
    print("Student's log-loss minus teacher's:", json.dumps(gap))
    return teacher if gap["low"] > 0 and Bundle(teacher).weights.stat().st_size <= SIZE_LIMIT else student


def ship(run: Path) -> None:
    """Copy the weights, and what must match them. The model card's figures are updated by whoever runs this."""
    trained, shipped = Bundle(run), Bundle()
    for path in (trained.weights, trained.training_digests):
        shutil.copyfile(path, shipped.root / path.relative_to(trained.root))
    shipped.describe(trained.network())
    write_json(
        shipped.configs / "metadata.json", shipped.metadata | {name: trained.metadata[name] for name in _MEASURED}
    )
    print(f"Shipped {run}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="the OAI crops")
    parser.add_argument("--work", type=Path, default=Path("siamgap-weights"), help="where the runs go")
    parser.add_argument("--first", type=Path, help="a bundle that teacher.yaml trained, in place of the first step")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("monai_siamgap").setLevel(logging.INFO)

    def train(name: str, overlay: str, **overrides: Any) -> Path:
        folder = options.work / name
        run_config(Bundle(), "train.yaml", overlay, dataset_dir=options.dataset, output_dir=folder, **overrides)
        return folder

    first = options.first or train("first", "teacher.yaml")
    tough = train("tough", "toughen.yaml", bundle_root=first)
    teacher = train("teacher", "toughen.yaml", bundle_root=first, average_with=str(tough), **_SECOND_TOUGHENING)
    student = train("student", "distill.yaml", teachers=str(first))
    ship(choose(teacher, student, options.dataset))


if __name__ == "__main__":
    main()
