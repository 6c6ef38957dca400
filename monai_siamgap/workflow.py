"""What the configs need of ``monai.bundle run`` and do not get: their own folder, checked settings, plain errors."""

import difflib
import inspect
import json
import logging
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow

from monai_siamgap.errors import UserError
from monai_siamgap.runtime.bundles import Bundle

_SECTIONS = ("train", "validate")
_WHOLE_NUMBERS = {"epochs": 1, "batch_size": 1, "seed": 0, "val_interval": 1}
_NUMBERS = ("learning_rate", "weight_decay", "dropout")
_SWITCHES = ("balanced", "finetune", "calibrate", "keep_best", "bfloat16", "half_weights", "report", "dicom")
_PATHS = ("bundle_root", "dataset_dir", "output_dir", "cache_dir")
# These say where a run happens, and not what it computes.
_PLACES = {*_PATHS, "device", "tracking_uri", "experiment_name", "mlflow_tags", "_meta_"}


def run_config(bundle: Bundle, *configs: str, **overrides: Any) -> Any:
    """What ``monai.bundle run`` does with some of a bundle's configs, in this process, leaving its logging alone.

    Raises:
        UserError: itself, and not wrapped in MONAI's errors.
    """
    hook = sys.excepthook
    files = [str(bundle.configs / name) for name in configs]
    quiet = logging.getLogger("monai.bundle.workflows")
    quiet.disabled = True  # it warns that it has no logging file
    try:
        workflow = ConfigWorkflow(files, logging_file=False, **overrides)
        workflow.initialize()
        return workflow.run()[0]
    except RuntimeError as error:
        if isinstance(cause := root_cause(error), UserError):
            raise cause from None
        raise
    finally:
        sys.excepthook, quiet.disabled = hook, False


def _running_workflow() -> ConfigWorkflow:
    """The workflow that is resolving the config. MONAI hands a config no reference to it, so look up the stack."""
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(workflow := frame.f_locals.get("self"), ConfigWorkflow):
            return workflow
        frame = frame.f_back
    raise UserError("outside monai.bundle's ConfigWorkflow, set bundle_root and the config's other paths yourself")


def bundle_root() -> str:
    """The bundle that the running config belongs to, whatever the working directory."""
    return str(_running_workflow().config_root_path.resolve().parent)


def initialize(base_config: str) -> None:
    """Make errors end in their cause, and refuse settings that are mistyped or out of range.

    Args:
        base_config: the name of the config that overlays and overrides apply to.
    """
    sys.excepthook = _show_cause
    workflow = _running_workflow()
    config = workflow.parser.get()
    if "is_not_rank0" in config:
        raise UserError("training always logs to MLflow: drop --tracking, and name a store with --tracking_uri")
    base = ConfigParser.load_config_file(workflow.config_root_path / base_config)
    if not base.keys() <= config.keys():
        raise UserError(f"""this config is an overlay; give it as --config_file "['{base_config}','OVERLAY.yaml']\"""")
    known = {*_ids(base), "_meta_", workflow.run_id}
    known |= set(re.findall(r"@([\w:]*\w)", json.dumps(config, default=str).replace("#", "::")))
    for name in _ids(config):
        if name not in known and not (name.split("::")[0] in known and name.split("::")[0] not in _SECTIONS):
            guess = difflib.get_close_matches(name, known, 1)
            raise UserError(f"unknown setting --{name}" + (f"; did you mean --{guess[0]}?" if guess else ""))
    for name, value in list(config.items()):
        if not (isinstance(value, dict) or str(value).startswith(("@", "$"))):
            config[name] = _checked(name, value)
    workflow.parser.parse(reset=True)


def _ids(config: dict[str, Any]) -> list[str]:
    return [*config, *(f"{section}::{name}" for section in _SECTIONS for name in config.get(section, ()))]


def _checked(name: str, value: Any) -> Any:
    """A setting's value as the command line meant it: Fire leaves ``false`` a string, and makes ``2024`` a number."""
    if name in _SWITCHES:
        if str(value).lower() not in ("true", "false"):
            raise UserError(f"{name} must be true or false, not {value!r}")
        return str(value).lower() == "true"
    if name in _WHOLE_NUMBERS and (type(value) is not int or value < _WHOLE_NUMBERS[name]):
        raise UserError(f"{name} must be a whole number of {_WHOLE_NUMBERS[name]} or more, not {value!r}")
    if name in _NUMBERS and (type(value) not in (int, float) or value < 0):
        raise UserError(f"{name} must be a number of 0 or more, such as 0.001, not {value!r}")
    if name in _PATHS and value is not None:
        if isinstance(value, bool | tuple | list) or value == "":
            raise UserError(f"{name} must be one folder, not {value!r}")
        return str(Path(str(value)).expanduser())
    return value


def settings(**computed: Any) -> dict[str, Any]:
    """Every value in the running config that decides what a training computes, by its id.

    Args:
        computed: the values of those that are expressions.
    """
    config = _running_workflow().parser.get() | computed
    return dict(_leaves("", {name: value for name, value in config.items() if name not in _PLACES}))


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(f"{name}.{key}".lstrip("."), item)
    elif not re.match(r"(\[')?([@$]|monai_siamgap\.)", str(value)):  # wiring, which a later release may change
        yield name, json.loads(json.dumps(value, default=str))


def root_cause(error: BaseException) -> BaseException:
    """The error under MONAI's wrappers: the first that a user can mend, or else the deepest."""
    while not isinstance(error, UserError) and error.__cause__ is not None:
        error = error.__cause__
    return error


def _show_cause(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    cause = root_cause(error)
    if isinstance(cause, KeyboardInterrupt):
        print("Stopped. The same command continues from here.", file=sys.stderr)
        return
    if not isinstance(cause, UserError | OSError):
        sys.__excepthook__(kind, error, traceback)
    print("Error:", " ".join(str(cause).split()) or type(cause).__name__, file=sys.stderr)
