"""What the tests of results folders share."""

import csv
import json
import os
import subprocess
import sys

import pytest
import torch
import yaml

from monai_siamgap.bundles.bundle import Bundle
from monai_siamgap.results.layout import JOURNAL
from tests.support import weights_of

ON_THE_OUTLINE = (
    *("jsw_medial_fixed_pct", "jsw_lateral_fixed_pct", "jsw_medial_fixed_mm", "jsw_lateral_fixed_mm"),
    *("rim_distance_pct", "rim_distance_mm", "jlca_deg"),
)


def counts(summary):
    return summary.graded, summary.refused


def run_release(release, script, folder, *arguments):
    """Run a script with an earlier release's package, and give its exit status."""
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.call(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(release)})


def without_grading(grader, monkeypatch):
    """The grader, with which any file that is graded fails the test."""
    monkeypatch.setattr(grader, "read", lambda files, **_: pytest.fail(f"{files} were graded again"))
    return grader


def new_cells(row):
    """What a row of release 0.2.0 gains once its folder is continued."""
    severity = row["grade"] and str(round(sum(grade * float(row[f"p_kl{grade}"] or 0) for grade in range(5)), 3))
    return {"severity": severity, **dict.fromkeys(ON_THE_OUTLINE, ""), "side_conflict": "0"}


def with_new_columns(table):
    """The bytes of a table of release 0.2.0, with the :func:`new_cells`."""
    cells = [new_cells(row) for row in csv.DictReader(table.decode().splitlines())]
    ends = [cells[0], *(row.values() for row in cells)]
    return b"".join(line + f",{','.join(end)}\r\n".encode() for line, end in zip(table.splitlines(), ends, strict=True))


def stored_format(folder):
    return json.loads((folder / JOURNAL).read_bytes().splitlines()[0])["format"]


def with_other_weights(bundle):
    """Change a bundle's folder into another model's."""
    weights = weights_of(bundle)
    weights["head.bias"][0] += 1
    torch.save(weights, Bundle(bundle).weights)
    return bundle


def with_other_step(bundle):
    """Change a bundle's folder into that of a model with the same weights and a further transform."""
    path = Bundle(bundle).root / "configs/inference.yaml"
    config = yaml.safe_load(path.read_text())
    config["postprocessing"]["transforms"].append({"_target_": "Identityd", "keys": "pred"})
    path.write_text(yaml.safe_dump(config))
