"""The one door for bundles and runs of earlier formats: 1 is release 0.1.0's, and 2 is release 0.2.0's."""

import copy
import re
from pathlib import Path
from typing import Any

from monai_siamgap import __version__
from monai_siamgap.bundles.configs import Config, class_name, map_text, read_config, with_references
from monai_siamgap.files import file_digest, short_hash
from monai_siamgap.release import FORMAT, INSTALLED

# MONAI Label's stock app loads the weights with the shortest name, so each of these is longer than model.pt.
LOCATOR, JOINT_SPACE, RIM = "knee_locator.pt", "joint_space.pt", "plateau_rim.pt"

# By format: the names that its configs have, and those that the next one's have in their place
_MOVED = {
    1: {
        "devices": "runtime.devices",
        "distributed": "runtime.distributed",
        "findings.cohort.CohortEvaluator": "inference.prediction.PredictEvaluator",
        "findings.hosted.LoadKneed": "inference.hosted.LocateKneed",
        "findings.hosted.CheckedInferer": "inference.hosted.CheckedInferer",
        "training.step.FastInferer": "runtime.inferers.FastInferer",
        "training.step.OrdinalLoss": "training.losses.OrdinalLoss",
        "training.step.starting_network": "training.starting.starting_network",
        "training.step.warm_up_and_decay": "training.optimization.warm_up_and_decay",
    },
    2: {
        "datasets.Cohort": "datasets.LabelledDataset",
        "inference.hosted.CheckedInferer": "inference.CheckedInferer",
        "inference.hosted.LocateKneed": "anatomy.LocateKneed",
        "inference.prediction.PredictEvaluator": "prediction.PredictEvaluator",
        "runtime.inferers.FastInferer": "inference.FastInferer",
        **{f"runtime.devices.{name}": f"compute.{name}" for name in ("choose_device", "is_cuda")},
        **{f"runtime.pipeline.{name}": f"inference.{name}" for name in ("Pipeline", "PipelineInferer", "crop_steps")},
        **{f"runtime.distributed.{name}": f"training.{name}" for name in ("DataParallel", "join", "local_device")},
        **{
            f"training.{path}": f"training.{path.partition('.')[2]}"
            for path in (
                *("decollation.needs_decollation", "evaluation.evaluate", "losses.OrdinalLoss", "run.Run"),
                *("distillation.DistillationLoss", "distillation.WithPatchFeatures", "distillation.pairs_and_knees"),
                *("optimization.decay_groups", "optimization.warm_up_and_decay", "starting.starting_network"),
            )
        },
    },
}
# The ids of inference.yaml that format 2 left out of a model's version, and the joint space's weights that it shipped
_UNHASHED = {
    *("bundle_root", "dataset_dir", "output_dir", "device", "report", "dicom", "features"),
    *("dataset", "evaluator", "initialize", "inference", "run", "_meta_"),
}
_SHIPPED_JOINT_SPACE = "01fc2dd881990b04abcd3b4c62044ce537ae98f6722477be4996389697876136"
_OLD_HANDLERS = {
    *("Curriculum", "LrScheduleHandler", "ValidationHandler", "Selection"),
    *("Progress", "Publish", "Tracking", "Checkpoint"),
}


def upgrade_config(stored: Config, stored_format: int) -> Config:
    """One config, or several that MONAI has merged, in the present format and with its settings and added parts kept.

    ``stored`` is not changed. The installed bundle gives the present wiring. Upgrading twice changes nothing more.
    """
    if stored_format == FORMAT:
        return stored
    config = stored
    for step in range(stored_format, FORMAT):
        config = _renamed(config, _MOVED[step])
    if "training_run" in config and "handlers" not in config:
        _upgrade_training(config, _installed("train.yaml"))
    if "evaluating" in config and "pipeline" not in config:
        _upgrade_evaluation(config, _installed("evaluate.yaml"))
    if "inference" in config and "pipeline" not in config:
        _upgrade_inference(config, _installed("inference.yaml"))
    if "inference" in config:  # for the measurements
        _add_missing(config, _installed("inference.yaml"), "", "pipeline")
    return config


def upgrade_metadata(stored: dict[str, Any]) -> dict[str, Any]:
    """The metadata that goes with upgraded configs."""
    if stored["siamgap_format"] == FORMAT:
        return stored
    packages = stored.get("required_packages_version", {}) | {"monai-siamgap": __version__}
    return stored | {"siamgap_format": FORMAT, "required_packages_version": packages}


def model_file(root: Path, stored_format: int, name: str) -> Path:
    """A bundle's weights. Format 1 had another locator, and format 2 needed no joint space or rim of its own."""
    own = root / "models" / name
    is_replaced = stored_format == 1 and name == LOCATOR
    is_lent = stored_format < 3 and name in (JOINT_SPACE, RIM) and not own.is_file()
    return INSTALLED / "models" / name if is_replaced or is_lent else own


def earlier_hashes(config: Config, weights: str, locator: str, polarity: str, root: Path) -> tuple[str, ...]:
    """The hashes by which earlier formats named the model of an inference config and of its files' digests.

    Format 1 hashed ``model.pt`` alone. Format 2 also hashed the modules' paths, and the joint space's weights: the
    bundle's own or, if those have been improved since, the ones that were shipped.
    """
    then = _renamed(config, {new: old for old, new in _MOVED[2].items()})
    of_measurements = with_references(then, "@measurements").keys()
    then["pipeline"].pop("measurements", None)
    of_grader = {"pipeline", *with_references(then, "@pipeline")}
    hashed = {name: then[name] for name in then.keys() - _UNHASHED - (of_measurements - of_grader)}
    joint_spaces = {_SHIPPED_JOINT_SPACE, *map(file_digest, root.glob(f"models/{JOINT_SPACE}"))}
    return weights[:8], *sorted(short_hash([[weights, locator, it, polarity], hashed]) for it in joint_spaces)


def upgrade_settings(stored: dict[str, Any], stored_format: int, present: dict[str, Any]) -> dict[str, Any]:
    """A run's recorded settings in today's terms. What format 1 did not record is taken to be as it is now."""
    if stored_format > 1:
        return stored
    known = {"folds": None, "fold": None, "max_grad_norm": None, "slip": 0.0} | stored
    if stored["finetune"]:  # it recorded network_def, and built the bundle's network
        known = {name: value for name, value in known.items() if not name.startswith("network_def.")}
    elif "baseline" not in stored:
        known = {"network_def.levels": [1, 2, 3, 4], "network_def.pooling": "avg", "network_def.fusion": "sum"} | known
    if known.get("pretrained") == "timm/resnet18.tv_in1k" and present.get("pretrained") is True:
        known["pretrained"] = True
    return {name: known.get(name, value) for name, value in present.items()}


def _installed(name: str) -> Config:
    return read_config(INSTALLED / "configs" / name)


def _renamed(config: Config, moved: dict[str, str]) -> Config:
    paths = re.compile(rf"(?<=monai_siamgap\.)({'|'.join(map(re.escape, moved))})\b")
    return map_text(config, lambda text: paths.sub(lambda path: moved[path[1]], text))


def _add_missing(config: Config, present: Config, *sections: str) -> None:
    for section in sections:
        ours, theirs = config, present
        for name in filter(None, section.split("#")):
            ours, theirs = ours[name], theirs[name]
        ours.update(copy.deepcopy(theirs) | ours)


def _upgrade_training(config: Config, present: Config) -> None:
    _add_missing(config, present, "", "cohort", "train", "train#trainer", "validate", "validate#evaluator")
    added = [it for it in config["train"]["handlers"] if class_name(it) not in _OLD_HANDLERS]
    config["train"]["handlers"] = present["train"]["handlers"] + added
    config["training_run"] = present["training_run"]
    for section, engine in (("train", "trainer"), ("validate", "evaluator")):
        config[section][engine]["decollate"] = (
            config[section][engine]["decollate"] or present[section][engine]["decollate"]
        )
    cut = config["validate"]["dataloader"]["transform"]
    if class_name(cut) == "CutPatchPair":
        cut |= {"_target_": f"{cut['_target_']}d", "keys": "image"}


def _upgrade_evaluation(config: Config, present: Config) -> None:
    config |= {name: present[name] for name in ("pipeline", "network", "evaluating")}
    config["validate" if "validate" in config else "+validate"] |= present["+validate"]


def _upgrade_inference(config: Config, present: Config) -> None:
    _add_missing(config, present, "", "inferer")
    config["evaluator"] = present["evaluator"]
    config["preprocessing"]["transforms"].insert(1, present["preprocessing"]["transforms"][1])  # LoadKneed did this
