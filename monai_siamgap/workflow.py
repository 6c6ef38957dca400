"""What the configs need of ``monai.bundle run`` and do not get: their own folder, checked settings, plain errors."""

import inspect
import logging
import sys
from types import TracebackType
from typing import Any

from monai.bundle import ConfigWorkflow

from monai_siamgap.bundles import Bundle
from monai_siamgap.bundles.configs import expose, read_config, root_cause
from monai_siamgap.bundles.migration import upgrade_config
from monai_siamgap.bundles.overrides import checked_values, refuse_unknown
from monai_siamgap.errors import UserError
from monai_siamgap.release import FORMAT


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
    """Bring the running config to the present format, check its settings, and make errors end in their cause.

    Afterwards any part of the config can be built from outside the workflow.

    Args:
        base_config: the name of the config that overlays and overrides apply to.
    """
    sys.excepthook = _show_cause
    workflow = _running_workflow()
    config, base = workflow.parser.get(), read_config(workflow.config_root_path / base_config)
    if "is_not_rank0" in config:
        raise UserError("training always logs to MLflow: drop --tracking, and name a store with --tracking_uri")
    if not base.keys() <= config.keys():
        raise UserError(f"""this config is an overlay; give it as --config_file "['{base_config}','OVERLAY.yaml']\"""")
    if (stored_format := config["_meta_"].get("siamgap_format", FORMAT)) < FORMAT:
        config, base = (upgrade_config(it, stored_format) for it in (config, base))
    refuse_unknown(config, base, workflow.run_id)
    if stored_format < FORMAT and "cohort" in config:  # its weights learnt from a split that was not spread
        config["cohort"] = {"earlier_run": "@output_dir", "spread": "evaluating" not in config} | config["cohort"]
    if isinstance(config["bundle_root"], dict):
        config["bundle_root"] = workflow.parser.get_parsed_content("bundle_root")
    workflow.parser.set(config | checked_values(config))
    expose(workflow.parser)


def _show_cause(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    cause = root_cause(error)
    if isinstance(cause, KeyboardInterrupt):
        print("Stopped. The same command continues from here.", file=sys.stderr)
        return
    if not isinstance(cause, UserError | OSError):
        sys.__excepthook__(kind, error, traceback)
    print("Error:", " ".join(str(cause).split()) or type(cause).__name__, file=sys.stderr)
