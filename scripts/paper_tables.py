"""The paper's Tables III and IV and its Grad-CAM metric, through the bundle. The same command resumes.

python -m scripts.paper_tables DATASET [--rows gap-1234 tiulpin ...] [--epochs 500] [--resolution 128]
"""

import argparse
import json
import logging
from pathlib import Path
from typing import Any

from PIL import Image

from monai_siamgap import Bundle, Grader
from monai_siamgap.datasets import LabelledDataset
from monai_siamgap.outputs.drawing import contact_sheet, overlay
from monai_siamgap.training.comparison import read_evaluation
from monai_siamgap.training.handlers.mlflow_run import open_client, open_experiment
from monai_siamgap.workflow import run_config

# The paper's accuracy in %, with GAP and with GMP, by pooled levels
TABLE_III = {
    "4": (87.51, 87.12),
    "14": (88.01, 87.94),
    "24": (88.44, 87.86),
    "34": (87.78, 87.90),
    "124": (88.14, 86.89),
    "1234": (88.75, 86.95),
}
# The paper's accuracy and F1 in %, and millions of parameters
TABLE_IV = {
    "tiulpin": (87.33, 84.82, 0.15),
    "densenet121": (80.84, 77.03, 6.95),
    "densenet161": (79.06, 75.09, 26.47),
    "densenet169": (81.81, 78.23, 12.48),
    "densenet201": (84.43, 81.29, 18.09),
    "resnet18": (83.59, 80.30, 11.17),
    "resnet34": (80.14, 76.35, 21.28),
    "resnet50": (81.78, 78.29, 23.51),
    "resnet101": (77.60, 72.98, 42.50),
    "resnet152": (76.47, 72.13, 58.14),
    "vgg11": (80.97, 77.30, 195.89),
    "vgg13": (80.71, 77.88, 196.07),
    "vgg16": (73.17, 68.50, 201.38),
    "vgg19": (71.98, 68.84, 206.70),
}
PUBLISHED: dict[str, tuple[float, ...]] = {
    f"{pooling}-{levels}": (accuracy,)
    for levels, accuracies in TABLE_III.items()
    for pooling, accuracy in zip(("gap", "gmp"), accuracies, strict=True)
}
PROPOSED = "gap-1234"
PUBLISHED |= {PROPOSED: (88.75, 85.76)} | TABLE_IV
EXPERIMENT = "monai-siamgap"


def network_of(row: str) -> tuple[list[str], dict[str, Any]]:
    """The overlays and overrides that make a row's network."""
    if row in TABLE_IV:
        return ["baseline.yaml"], {"baseline": row}
    pooling, levels = row.split("-")
    return [], {
        "network_def#levels": list(map(int, levels)),
        "network_def#pooling": {"gap": "avg", "gmp": "max"}[pooling],
    }


def train_and_score(row: str, dataset: Path, output: Path, protocol: dict[str, Any]) -> None:
    overlays, network = network_of(row)
    folder = output / row
    run_config(
        Bundle(), "train.yaml", "paper.yaml", *overlays, dataset_dir=dataset, output_dir=folder, **network, **protocol
    )
    if not (folder / "score" / "metrics.json").is_file():
        scoring = {"dataset_dir": dataset, "output_dir": folder / "score", "check_crops": protocol["check_crops"]}
        run_config(Bundle(folder), "train.yaml", "evaluate.yaml", **scoring)


def table(output: Path) -> str:
    """Every row of both tables, with ours beside the paper's where it has been run. All metrics are in %."""
    header = ["Row", "Paper: accuracy", "F1", "Split", "Accuracy", "Balanced accuracy", "F1", "AUC"]
    lines = [[*header, f"AUC minus {PROPOSED}'s, paired"], ["---"] * 9]
    scores = {row: output / row / "score" for row in PUBLISHED if (output / row / "score" / "metrics.json").is_file()}
    for row, published in PUBLISHED.items():
        cells = [row, f"{published[0]:.2f}", f"{published[1]:.2f}" if published[1:] else "", "not run"]
        if row in scores:
            score = json.loads((scores[row] / "metrics.json").read_bytes())
            metrics = [score["metrics"][f"early_oa_{name}"] for name in ("accuracy", "balanced_accuracy", "f1", "auc")]
            if PROPOSED in scores and row != PROPOSED:
                ours, proposed = (read_evaluation(scores[name]).predictions for name in (row, PROPOSED))
                metrics.append(ours.differences(proposed)["early_oa_auc"])
            cells[-1] = score["split"]
            cells += [f"{100 * it['value']:.1f} ({100 * it['low']:.1f} to {100 * it['high']:.1f})" for it in metrics]
        lines.append(cells + [""] * (9 - len(cells)))
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def side_by_side(rows: list[str], dataset: Path, output: Path) -> Image.Image:
    """Each model's Grad-CAM (columns) for the first four KL-2 validation knees."""
    knees = [record["image"] for record in LabelledDataset(dataset, [0, 2]).records("val") if record["label"]][:4]
    columns = []
    for row in rows:
        findings = [it.findings[0] for it in Grader(output / row, locate=False).read(knees, explain=True)]
        columns.append(
            [
                (overlay(it.crop, it.heat), f"{row}: KL-{it.grade}")
                for it in findings
                if it.crop is not None and it.heat is not None
            ]
        )
    return contact_sheet([tile for line in zip(*columns, strict=True) for tile in line], len(rows))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--output", type=Path, default=Path("siamgap-tables"))
    parser.add_argument(
        "--rows", nargs="+", choices=PUBLISHED, default=list(PUBLISHED), metavar="ROW", help="%(choices)s"
    )
    parser.add_argument("--epochs", type=int, default=500, help="fewer are scored at the last epoch, not the best")
    parser.add_argument("--resolution", type=int, default=128, help="the image scale, in pixels a patch")
    parser.add_argument("--phantoms", action="store_true", help="do not check that the images are knee crops")
    options = parser.parse_args(arguments)

    options.output.mkdir(parents=True, exist_ok=True)
    client = open_client(f"sqlite:///{options.output.resolve().as_posix()}/mlflow.db")
    experiment = open_experiment(client, EXPERIMENT)
    earlier = client.search_runs([experiment], "attributes.run_name = 'tables'")
    parent = (earlier[0] if earlier else client.create_run(experiment, run_name="tables")).info.run_id
    protocol = {"epochs": options.epochs, "resolutions": options.resolution, "tracking_uri": client.tracking_uri}
    protocol["check_crops"] = not options.phantoms
    if options.epochs < 500:
        protocol |= {"keep_best": False, "bfloat16": True}
    status = "FAILED"
    try:
        for row in options.rows:
            tags = {"mlflow.runName": row, "mlflow.parentRunId": parent}
            train_and_score(row, options.dataset, options.output, protocol | {"mlflow_tags": tags})
        (options.output / "tables.md").write_text(printed := table(options.output))
        side_by_side(options.rows, options.dataset, options.output).save(options.output / "gradcam.png")
        for name in ("tables.md", "gradcam.png"):
            client.log_artifact(parent, str(options.output / name))
        status = "FINISHED"
    finally:
        client.set_terminated(parent, status)
    print(printed)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("monai_siamgap").setLevel(logging.INFO)
    main()
