"""Refusing overrides that are mistyped or out of range, which MONAI would accept in silence."""

import difflib
import json
import re
from pathlib import Path
from typing import Any

from monai_siamgap.bundles.configs import Config
from monai_siamgap.errors import UserError

_SECTIONS = ("train", "validate")
_WHOLE_NUMBERS = {"epochs": 1, "batch_size": 1, "seed": 0, "val_interval": 1, "folds": 2, "fold": 0}
_NUMBERS = ("learning_rate", "weight_decay", "dropout", "max_grad_norm", "teacher_weight", "slip")
_OPTIONAL = ("folds", "fold", "max_grad_norm")
_SWITCHES = (
    *("balanced", "finetune", "calibrate", "keep_best", "bfloat16", "half_weights", "check_crops"),
    *("report", "dicom", "features"),
)
PATHS = ("bundle_root", "dataset_dir", "output_dir", "cache_dir")


def refuse_unknown(config: Config, base: Config, run_id: str) -> None:
    """Refuse an id that the base config does not have, and that nothing refers to."""
    known = {*_ids(base), "_meta_", "imports", run_id}
    known |= set(re.findall(r"@([\w:]*\w)", json.dumps(config, default=str).replace("#", "::")))
    for name in _ids(config):
        if name not in known:
            guess = difflib.get_close_matches(name, known, 1)
            raise UserError(f"unknown setting --{name}" + (f"; did you mean --{guess[0]}?" if guess else ""))


def checked_values(config: Config) -> Config:
    """The settings as they were meant: Fire leaves ``false`` a string, and makes ``2024`` a number."""
    return {
        name: _with_booleans(value) if isinstance(value, dict) else _checked(name, value)
        for name, value in config.items()
        if name not in ("_meta_", "mlflow_tags") and not str(value).startswith(("@", "$"))
    }


def _with_booleans(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_booleans(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_booleans, value))
    return {"true": True, "false": False}.get(value, value) if isinstance(value, str) else value


def _ids(config: Config) -> list[str]:
    return [
        *config,
        *(f"{section}::{name}" for section in (*_SECTIONS, "handlers") for name in config.get(section, ())),
    ]


def _checked(name: str, value: Any) -> Any:
    if name in _OPTIONAL and value is None:
        return None
    if name in _SWITCHES or (name == "pretrained" and str(value).lower() in ("true", "false")):
        if str(value).lower() not in ("true", "false"):
            raise UserError(f"{name} must be true or false, not {value!r}")
        return str(value).lower() == "true"
    if name in _WHOLE_NUMBERS and (type(value) is not int or value < _WHOLE_NUMBERS[name]):
        raise UserError(f"{name} must be a whole number of {_WHOLE_NUMBERS[name]} or more, not {value!r}")
    if name in _NUMBERS and (type(value) not in (int, float) or value < 0):
        raise UserError(f"{name} must be a number of 0 or more, such as 0.001, not {value!r}")
    if name in PATHS and value is not None:
        if isinstance(value, bool | tuple | list) or value == "":
            raise UserError(f"{name} must be one folder, not {value!r}")
        return str(Path(str(value)).expanduser())
    return value
