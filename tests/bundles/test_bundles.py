import json
import re
import shutil
import subprocess
import sys
import zipfile
from importlib import import_module

import pytest
import torch
from monai.bundle import ConfigWorkflow, verify_metadata, verify_net_in_out

from monai_siamgap import Bundle, Grader, UserError
from monai_siamgap.bundles.configs import read_config, root_cause
from monai_siamgap.workflow import run_config
from tests.support import CONFIGS, ROOT, bundle_command, read_rows, rows_by, train

SCHEMA = ROOT / "tests/metadata_schema.json"


def unexported_names(bundle):
    """The package's names in a bundle's configs that would not outlive the moving of a module."""

    def is_exported(name):
        home, _, last = name.rpartition(".")
        module = import_module(home)
        if home == "monai_siamgap.workflow":
            return hasattr(module, last)
        return hasattr(module, "__path__") and last in module.__all__ and hasattr(module, last)

    text = " ".join(json.dumps(read_config(path)) for path in bundle.configs.glob("*.yaml"))
    names = set(re.findall(r"monai_siamgap(?:\.\w+)+", text))
    assert len(names) > 20
    return {name for name in names if not is_exported(name)}


@pytest.fixture(params=["shipped", "trained"])
def bundle(request):
    return Bundle(request.getfixturevalue("two_grade_run") if request.param == "trained" else None)


def test_a_bundle_passes_monais_checks_and_the_zoos_rules(bundle):
    metadata = str(bundle.configs / "metadata.json")
    verify_metadata(metadata, SCHEMA)
    verify_net_in_out("network_def", metadata, str(bundle.configs / "inference.yaml"), device="cpu")
    for kind, name in (("train", "train.yaml"), ("infer", "inference.yaml")):
        workflow = ConfigWorkflow(str(bundle.configs / name), workflow_type=kind, logging_file=False)
        workflow.initialize()
        assert workflow.check_properties() == []
        with pytest.raises(RuntimeError) as failure:
            workflow.run()
        assert "--dataset_dir" in str(root_cause(failure.value))
    assert all((bundle.root / name).is_file() for name in ("LICENSE", "docs/README.md", "docs/data_license.txt"))
    assert bundle.metadata["version"] in bundle.metadata["changelog"]
    assert max(path.stat().st_size for path in bundle.root.rglob("*")) < 25e6


def test_the_configs_name_only_what_a_subpackage_exports(bundle):
    assert unexported_names(bundle) == set()


@pytest.mark.parametrize(
    ("old", "new"),
    [('"authors"', '"writers"'), ('"modality"', '"kind"'), ('"num_channels": 5', '"num_channels": "5"')],
)
def test_the_schema_rejects_broken_metadata(tmp_path, old, new):
    (tmp_path / "metadata.json").write_text((CONFIGS / "metadata.json").read_text().replace(old, new))
    with pytest.raises(ValueError, match="Failed validating"):
        verify_metadata(str(tmp_path / "metadata.json"), SCHEMA)


def test_a_trained_bundle_tells_the_truth_about_itself(two_grade_run):
    bundle = Bundle(two_grade_run)
    assert bundle.metadata["network_data_format"]["outputs"]["pred"]["channel_def"] == {"0": "KL-0", "1": "KL-2"}
    told = json.dumps(bundle.metadata) + (bundle.root / "docs/README.md").read_text()
    assert "KL-4" not in told
    assert "OAI" not in told
    assert bundle.metadata["validation"]["knees"] == 4


@pytest.mark.slow
def test_each_config_uses_the_weights_of_its_own_bundle(two_grade_run, crops, tmp_path):
    seen = []
    for name, bundle in {"shipped": Bundle(), "trained": Bundle(two_grade_run)}.items():
        command = bundle_command("inference", bundle.configs / "inference.yaml", dataset_dir=crops[0], output_dir=name)
        subprocess.run(command, cwd=tmp_path, check=True)
        (row,) = read_rows(tmp_path / name / "predictions.csv")
        assert float(row["p_kl0"]) == pytest.approx(rows_by(Grader(bundle), crops[0])[0]["p_kl0"], abs=1e-4)
        seen.append(row["p_kl4"])
    assert [bool(cell) for cell in seen] == [True, False]


def test_missing_or_unfitting_weights_are_never_replaced_by_the_installed_ones(run, two_grade_run, tmp_path):
    Bundle(run).copy_to(tmp_path / "copy")
    copy = Bundle(tmp_path / "copy")
    shutil.copy(Bundle(two_grade_run).weights, copy.weights)
    with pytest.raises(UserError, match="does not fit"):
        Grader(copy)
    torch.save({"other": torch.zeros(1)}, copy.weights)
    with pytest.raises(UserError, match="does not fit"):
        Grader(copy)
    copy.weights.unlink()
    with pytest.raises(UserError, match="has no weights"):
        run_config(copy, "inference.yaml", dataset_dir=tmp_path, output_dir=tmp_path / "out")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"learning_rat": 1}, "unknown setting --learning_rat; did you mean --learning_rate"),
        ({"train#handler": []}, "unknown setting --train::handler"),
        ({"epochs": 0}, "epochs must be a whole number"),
        ({"learning_rate": "fast"}, "learning_rate must be a number"),
        ({"balanced": "maybe"}, "true or false"),
        ({"grades": (0, 5)}, "grades must be"),
        ({"device": "cuda:99"}, "not available"),
        ({"folds": 3}, "both --folds N and --fold K"),
        ({"folds": 3, "fold": 4}, "K from 1 to N"),
        ({"finetune": True, "network_def#pooling": "max"}, "keeps the bundle's network"),
        ({"network#frozen_stages": 1}, "would keep random weights"),
        ({"network_def#resolution": 64}, "give only --resolutions"),
        ({"network_def#trunk": "nonsense"}, "trunk must be"),
        ({"keep_best": True, "val_interval": 9}, "keep_best needs a validation"),
        ({"handlers#progres": {"_disabled_": True}}, "did you mean --handlers::progress"),
    ],
)
def test_a_wrong_setting_is_refused(phantoms, tmp_path, overrides, message):
    with pytest.raises(UserError, match=message):
        train(phantoms, tmp_path, **overrides)


@pytest.mark.slow
def test_a_users_error_ends_in_a_line_that_names_it(tmp_path):
    command = bundle_command("training", CONFIGS / "train.yaml", dataset_dir="nowhere")
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1] == "Error: dataset_dir nowhere is not a folder"
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_a_wheel_carries_all_that_the_package_needs(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "siamgap-*", "__pycache__", "node_modules")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    for folder, packed in (("monai_siamgap", site / "monai_siamgap"), ("bundle", site / "monai_siamgap/bundle")):
        assert all((packed / path.relative_to(source / folder)).exists() for path in (source / folder).rglob("*"))
    script = "from monai_siamgap import Bundle; print(Bundle().root, Bundle().version)"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=site, text=True)
    assert printed.split() == [str(site / "monai_siamgap/bundle"), Bundle().version]
