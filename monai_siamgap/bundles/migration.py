"""Bundles and runs of format 1, which release 0.1.0 wrote. Their configs are brought up to date on opening."""

import copy
import re
from pathlib import Path
from typing import Any

from monai_siamgap.bundles.configs import Config, class_name, read_config

_MOVED = {
    "devices": "runtime.devices",
    "distributed": "runtime.distributed",
    "findings.cohort.CohortEvaluator": "inference.prediction.PredictEvaluator",
    "findings.hosted.LoadKneed": "inference.hosted.LocateKneed",
    "findings.hosted.CheckedInferer": "inference.hosted.CheckedInferer",
    "training.step.FastInferer": "runtime.inferers.FastInferer",
    "training.step.OrdinalLoss": "training.losses.OrdinalLoss",
    "training.step.starting_network": "training.starting.starting_network",
    "training.step.warm_up_and_decay": "training.optimization.warm_up_and_decay",
}
_OLD_PATH = re.compile(rf"(?<=monai_siamgap\.)({'|'.join(map(re.escape, _MOVED))})\b")
_OLD_HANDLERS = {
    *("Curriculum", "LrScheduleHandler", "ValidationHandler", "Selection"),
    *("Progress", "Publish", "Tracking", "Checkpoint"),
}


def upgrade_config(stored: Config, installed: Path) -> Config:
    """One config of format 1, or several that MONAI has merged, with its settings and added parts kept.

    A config that has been upgraded already stays as it is.

    Args:
        stored: is not changed.
        installed: the installed bundle's ``configs``, which give the present wiring.
    """
    config = _with_new_paths(stored)
    if "training_run" in config and "handlers" not in config:
        _upgrade_training(config, read_config(installed / "train.yaml"))
    if "evaluating" in config and "pipeline" not in config:
        _upgrade_evaluation(config, read_config(installed / "evaluate.yaml"))
    if "inference" in config and "pipeline" not in config:
        _upgrade_inference(config, read_config(installed / "inference.yaml"))
    return config


def upgrade_settings(stored: dict[str, Any], present: dict[str, Any]) -> dict[str, Any]:
    """A run's recorded settings in today's terms. What format 1 did not record is taken to be as it is now."""
    known = {"folds": None, "fold": None, "max_grad_norm": None, "slip": 0.0} | stored
    if stored["finetune"]:  # it recorded network_def, and built the bundle's network
        known = {name: value for name, value in known.items() if not name.startswith("network_def.")}
    elif "baseline" not in stored:
        known = {"network_def.levels": [1, 2, 3, 4], "network_def.pooling": "avg", "network_def.fusion": "sum"} | known
    if known.get("pretrained") == "timm/resnet18.tv_in1k" and present.get("pretrained") is True:
        known["pretrained"] = True
    return {name: known.get(name, value) for name, value in present.items()}


def _with_new_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_new_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_new_paths, value))
    return _OLD_PATH.sub(lambda old: _MOVED[old[1]], value) if isinstance(value, str) else value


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
