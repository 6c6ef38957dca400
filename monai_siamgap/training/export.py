"""Writing a trained network as a bundle, which says only what is true of its own weights."""

import copy
import shutil
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import monai
import numpy as np
import torch

from monai_siamgap.bundles.bundle import Bundle, open_bundles
from monai_siamgap.bundles.configs import write_config
from monai_siamgap.files import write_json
from monai_siamgap.measurements.learnt import finding_file
from monai_siamgap.networks import GradingNet
from monai_siamgap.training.evaluation import optimism
from monai_siamgap.training.run import Run
from monai_siamgap.transforms import CROP_SIZE


def export_bundle(run: Run, network: GradingNet, summary: dict[str, Any], averaged: Sequence[Bundle]) -> Path:
    """Write ``bundle/`` into a run's folder, with the configs and the locator of the bundle that it ran from.

    Args:
        run: the training.
        network: its result.
        summary: the content of its ``metrics.json``, or nothing.
        averaged: the bundles whose weights were averaged in.
    """
    partial, final = run.folder / ".bundle.partial", run.folder / "bundle"
    shutil.rmtree(partial, ignore_errors=True)
    run.definition.bundle.copy_to(partial)
    bundle, metadata = Bundle(partial), _metadata(run, network, summary, averaged)
    torch.save({name: _compact(value) for name, value in network.state_dict().items()}, bundle.weights)
    bundle.training_digests.write_text(
        "\n".join(sorted({*inherited_digests(run, averaged), *run.train.digests})) + "\n"
    )
    purpose = "How this bundle grades: the network and the steps that its training validated with"
    write_config(bundle.configs / "inference.yaml", run.definition.inference_config(), purpose)
    write_json(bundle.configs / "metadata.json", metadata)
    for name in run.definition.dropped_findings:
        (partial / "models" / finding_file(name)).unlink(missing_ok=True)
    bundle.write_card(f"{_model_card(metadata)}\n{run.definition.note_on_findings}".rstrip() + "\n")
    (partial / "docs" / "data_license.txt").write_text(_data_terms(run), "utf-8")
    shutil.rmtree(final, ignore_errors=True)  # only if this run was killed between here and its last note
    return partial.rename(final)


def inherited_digests(run: Run, averaged: Sequence[Bundle]) -> set[str]:
    """The knees that a run's weights learnt from before it, or through its teachers."""
    parents = [*averaged, *open_bundles(run.settings.get("teachers", ()))]
    parents += [run.definition.bundle] if run.definition.finetune else []
    return {digest for parent in parents for digest in parent.trained_on()}


def _compact(value: torch.Tensor) -> torch.Tensor:
    """As float16, if that loses nothing."""
    value = value.cpu().contiguous()
    return value.half() if value.ndim > 1 and torch.equal(value.half().to(value.dtype), value) else value


def _metadata(run: Run, network: GradingNet, summary: dict[str, Any], averaged: Sequence[Bundle]) -> dict[str, Any]:
    names = [f"KL-{grade}" for grade in run.cohort.grades]
    metadata = copy.deepcopy(run.definition.bundle.metadata)
    metadata["network_data_format"]["outputs"]["pred"] |= {
        "num_channels": len(names),
        "channel_def": {str(index): name for index, name in enumerate(names)},
    }
    if network.whole_crop:
        crop = {"num_channels": 1, "spatial_shape": [CROP_SIZE] * 2, "channel_def": {"0": "the knee's whole crop"}}
        metadata["network_data_format"]["inputs"]["image"] |= crop
        metadata["image_classes"] = "one knee's crop, with zero mean and unit variance"
    return metadata | {
        "changelog": {metadata["version"]: "trained with monai-siamgap"},
        "monai_version": monai.__version__,
        "pytorch_version": torch.__version__.split("+")[0],
        "numpy_version": np.__version__,
        "description": f"A network that tells {', '.join(names)} apart in frontal knee radiographs",
        "data_source": _origin(run, averaged),
        "label_classes": ", ".join(names),
        "pred_classes": f"calibrated logits for {', '.join(names)}" if "temperature" in summary else "logits",
        "eval_metrics": {name: metric["value"] for name, metric in summary.get("metrics", {}).items()},
        "validation": summary,
        "training": run.shareable_settings,
    }


def _origin(run: Run, averaged: Sequence[Bundle]) -> str:
    origin = f"{len(run.train)} training knees with the fingerprint {run.fingerprint}"
    if run.settings.get("finetune"):
        origin += f", starting from the weights of model {run.definition.bundle.version}"
    if averaged:
        origin += f", and was averaged with {', '.join(sibling.version for sibling in averaged)}"
    return origin


def _model_card(metadata: dict[str, Any]) -> str:
    summary = metadata["validation"]
    head = f"""\
        # A retrained knee grader

        {metadata["description"]}. For research, not diagnosis.
        It gives every knee one of these grades, whatever the knee's true grade is.

        It learnt from {metadata["data_source"]}; `configs/metadata.json` has the settings.
        Grade with it: `siamgap predict FOLDER --output DIR --bundle THIS_FOLDER`.

        Metrics on {summary.get("knees", "no")} validation knees, with 95 % intervals by patient.
        `early_oa` is KL-0 against KL-2, and `oa` is KL-2 and above.

        | Metric | Value | Interval |
        | --- | --- | --- |
        """
    row = "| {} | {value:.3f} | {low:.3f} to {high:.3f} |\n"
    table = "".join(row.format(name, **it) for name, it in summary.get("metrics", {}).items())
    table += "".join(f"| {name} | Missing | {why} |\n" for name, why in summary.get("missing_metrics", {}).items())
    absent = " or ".join(f"KL-{grade}" for grade in summary.get("grades_not_in_training", ()))
    note = f"\nNo training knee was {absent}, so it knows that only from the model that it started from.\n"
    return textwrap.dedent(head) + table + note * bool(absent) + f"\n{optimism(summary)}"


def _data_terms(run: Run) -> str:
    notice = "models/model.pt was trained on its maker's own dataset, whose terms apply to it.\n\n"
    notice += "The bundle that it was made from, which gave the locator and any starting weights, says:\n\n"
    inherited = run.definition.bundle.root / "docs" / "data_license.txt"
    return notice + (inherited.read_text("utf-8").removeprefix(notice) if inherited.is_file() else "")
