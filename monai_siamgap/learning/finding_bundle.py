"""Writing a bundle with one more finding. It names no patient, film or reader."""

import re
from pathlib import Path
from typing import Any

from monai_siamgap.bundles import Bundle
from monai_siamgap.bundles.configs import write_config
from monai_siamgap.measurements.learnt import FindingModel, column_name, finding_file, finding_name
from monai_siamgap.study.wording import decimal, percent


def metric_rows(name: str, metrics: dict[str, dict[str, Any]]) -> list[tuple[str, str, str, str, str]]:
    """A header, and a row for each column."""
    return [("Column", "Knees", "Patients", "Quadratic kappa", "Same level")] + [
        (
            column_name(name, part),
            str(it["knees"]),
            str(it["patients"]),
            decimal(it["quadratic_kappa"]),
            percent(it["exact"]),
        )
        for part, it in metrics.items()
    ]


def write_finding_bundle(source: Bundle, name: str, model: FindingModel, output: Path) -> None:
    """Copy a bundle, with the finding as its last measurement and the last section of its card."""
    with source.changed_copy(output) as bundle:
        model.save(bundle.root / "models" / finding_file(name))
        config = bundle.config("inference.yaml")
        own = {"_target_": "monai_siamgap.measurements.LearntFinding", "bundle": "@bundle_root", "name": name}
        config["measurements"] = [*(it for it in config["measurements"] or () if finding_name(it) != name), own]
        write_config(bundle.configs / "inference.yaml", config, "How this bundle grades, and what it measures")
        card = re.sub(rf"(?ms)^## The finding `{name}`\n.*?(?=^#|\Z)", "", bundle.card)
        bundle.write_card(f"{card.rstrip()}\n\n{_section(name, model)}")


def _section(name: str, model: FindingModel) -> str:
    header, *rows = metric_rows(name, model.metrics)
    table = "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
    counts = "".join(
        f" `{column_name(name, part)}` had "
        + ", ".join(
            f"{sum(row)} knees of level {level}{f' ({model.words[level]})' if model.words else ''}"
            for level, row in zip(it["levels"], it["confusion"], strict=True)
        )
        + "."
        for part, it in model.metrics.items()
    )
    return (
        f"## The finding `{name}`\n\nIt was learnt from its maker's own labels, whose terms apply to it, and is on "
        f"those readers' scale.{counts} The metrics are cross-validated by patient, with 95 % intervals. They are "
        f"optimistic for other sites, and for knees that the network was trained on.\n\n{table}\n"
    )
