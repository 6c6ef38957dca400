"""Remake the shipped weights: train the whole-joint teacher, then Siamese-GAP, and put that into the bundle.

python -m scripts.make_weights DATASET [--work DIR] [--weights FILE]. The same command resumes.
"""

import argparse
import logging
import shutil
from pathlib import Path

from ignite.engine import Events
from monai.bundle import ConfigWorkflow

from monai_siamgap import Bundle
from monai_siamgap.files import write_json
from monai_siamgap.networks.weights import load_strictly
from monai_siamgap.workflow import run_config

_MEASURED = ("monai_version", "pytorch_version", "numpy_version", "eval_metrics", "validation", "training")


def train(dataset: Path, work: Path) -> Path:
    """Run both steps of the recipe."""
    teacher, student = work / "teacher", work / "student"
    run_config(Bundle(), "train.yaml", "whole_joint.yaml", dataset_dir=dataset, output_dir=teacher)
    run_config(Bundle(), "train.yaml", "student.yaml", dataset_dir=dataset, output_dir=student, teachers=str(teacher))
    return student


def adopt(weights: Path, dataset: Path, folder: Path) -> Path:
    """Calibrate, validate and export weights that were fitted to the training split elsewhere, as training does."""
    settings = {"network_def#trunk": "efficientnetv2_s", "resolutions": 160, "balanced": False, "half_weights": True}
    settings |= {"slip": Bundle().config("student.yaml")["slip"]}
    settings |= {"dataset_dir": dataset, "output_dir": folder, "handlers#mlflow#_disabled_": True}
    workflow = ConfigWorkflow(str(Bundle().configs / "train.yaml"), logging_file=False, **settings)  # type: ignore[arg-type]
    workflow.initialize()
    workflow.parser.get_parsed_content("training_run").check()
    trainer = workflow.trainer
    load_strictly(trainer.network, weights)
    trainer.state.iteration = 1
    trainer.fire_event(Events.COMPLETED)
    metadata: dict = Bundle(folder).metadata | {"training": {}}  # these settings did not train it
    write_json(Bundle(folder).configs / "metadata.json", metadata)
    return folder


def ship(run: Path) -> None:
    """Copy the weights, and what must match them. Whoever runs this updates the model card."""
    trained, shipped = Bundle(run), Bundle()
    for path in (trained.weights, trained.training_digests):
        shutil.copyfile(path, shipped.root / path.relative_to(trained.root))
    measured = {name: trained.metadata[name] for name in _MEASURED}
    write_json(shipped.configs / "metadata.json", shipped.metadata | measured)
    print(f"Shipped {run}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="the OAI crops")
    parser.add_argument("--work", type=Path, default=Path("siamgap-weights"), help="where the runs go")
    parser.add_argument("--weights", type=Path, help="a state dict of the shipped network, in place of training")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("monai_siamgap").setLevel(logging.INFO)
    if options.weights:
        ship(adopt(options.weights, options.dataset, options.work / "adopted"))
    else:
        ship(train(options.dataset, options.work))


if __name__ == "__main__":
    main()
