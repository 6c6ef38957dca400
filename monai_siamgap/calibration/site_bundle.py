"""Writing a calibrated bundle, which says what was done to it and names no patient, film or reader."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from monai_siamgap.bundles import Bundle
from monai_siamgap.calibration.site_map import compose
from monai_siamgap.files import write_json
from monai_siamgap.study.wording import decimal, percent

_SITE = "calibration.site"
_METRICS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "quadratic_kappa": ("Quadratic kappa", decimal),
    "bias": ("Bias, model − readers", decimal),
    "exact": ("Same grade", percent),
    "sensitivity": ("Sensitivity, KL 2 or more", percent),
    "specificity": ("Specificity, KL 2 or more", percent),
    "mean_p_oa": ("Mean probability of OA", "{:.3f}".format),
    "log_loss": ("Log-loss", "{:.3f}".format),
}


def metric_rows(record: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Each cross-validated metric's name, and its value before and after."""
    before, after = record["before"], record["after"]
    known = (it for it in _METRICS if it in before and it in after)
    return [(_METRICS[it][0], _METRICS[it][1](before[it]), _METRICS[it][1](after[it])) for it in known]


def write_site_bundle(source: Bundle, site: np.ndarray | None, record: dict[str, Any], output: Path) -> Bundle:
    """Copy a bundle with a map after any that it has. Without one, the copy keeps its weights and its version."""
    with source.changed_copy(output) as bundle:
        if site is not None:
            state = torch.load(bundle.weights, map_location="cpu", weights_only=True)
            whole = compose(state[_SITE].double().numpy(), site) if _SITE in state else site
            torch.save(state | {_SITE: torch.tensor(whole, dtype=torch.float32)}, bundle.weights)
        write_json(bundle.configs / "metadata.json", _metadata(source.metadata, record))
        bundle.write_card(_card(record, bundle.card))
    return Bundle(output)


def _metadata(metadata: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    """Only fields that a later training replaces, since that takes the map out again."""
    earlier = metadata.get("validation", {})
    if not record["applied"]:
        return metadata | {"validation": earlier | {"declined_site_calibration": record}}
    note = f"calibrated to one site's readers on {record['knees']} knees"
    values = {name: it["value"] if isinstance(it, dict) else it for name, it in record["after"].items()}
    return metadata | {
        "changelog": metadata["changelog"] | {metadata["version"]: f"model {record['from_model']}, {note}"},
        "description": f"{metadata['description']}, {note}",
        "data_source": f"{metadata['data_source']}; then {note}",
        "eval_metrics": {name: values[name] for name in ("quadratic_kappa", "log_loss") if name in values},
        "validation": {"site_calibration": record, "before_site_calibration": earlier},
    }


def _card(record: dict[str, Any], earlier: str) -> str:
    knees = f"{record['knees']} knees" + ("" if record["sample"] == "random" else " that were not all drawn at random")
    if record["applied"]:
        title = "A knee grader calibrated to one site"
        what = (
            f"This is model {record['from_model']} with a map to one site's readers, fitted to their grades of "
            f"{knees}. The network was not trained further. Its grades are on those readers' scale, so use it only "
            "at that site."
        )
        rest = "The card of the model before this calibration follows. Its metrics of KL grades are not this bundle's."
    else:
        title = "A knee grader that a site calibration left as it was"
        what = f"A site's map gained nothing on {knees}, so this bundle grades as {record['from_model']} does."
        rest = "The model's own card follows."
    table = "\n".join(f"| {' | '.join(row)} |" for row in metric_rows(record))
    return (
        f"# {title}\n\n{what} For research, not diagnosis.\n\n"
        "Grade with it: `siamgap predict FOLDER --output DIR --bundle THIS_FOLDER`.\n\n"
        f"The metrics are cross-validated over {record['groups']} groups of related knees, with 95 % intervals.\n\n"
        f"| Metric | Without the map | With the map |\n| --- | --- | --- |\n{table}\n\n{rest}\n\n---\n\n{earlier}"
    )
