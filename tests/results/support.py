"""What the tests of results folders share."""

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


def with_new_column(table):
    """The bytes of a table of release 0.2.0, as they are once its folder is converted."""
    header, *rows = table.splitlines()
    return header + b",side_conflict\r\n" + b"".join(row + b",0\r\n" for row in rows)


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
