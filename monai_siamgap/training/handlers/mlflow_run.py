"""One MLflow run for each training, from its first step to however it ends."""

import logging
import os
import platform
import shlex
import shutil
import signal
import tempfile
import threading
import time
import warnings
from importlib.metadata import requires, version
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import torch
from filelock import FileLock
from ignite.distributed import get_rank
from ignite.engine import Engine, Events

from monai_siamgap import __version__
from monai_siamgap.bundles import Bundle
from monai_siamgap.errors import UserError
from monai_siamgap.records.rows import KNEE_COLUMNS, table_columns
from monai_siamgap.training.handlers.outcome import outcome
from monai_siamgap.training.run import Run

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run as TrackedRun

logger = logging.getLogger(__name__)


def open_client(tracking_uri: str) -> "MlflowClient":
    """A client that logs only warnings."""
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    return MlflowClient(tracking_uri)


def run_name(settings: dict[str, Any]) -> str:
    """The network and the main settings, such as ``paper-kl02-e500-lr0.001-seed0``."""
    names = ("trunk", "trunk._target_", "name", "_target_")
    network = next(str(settings[key]) for name in names if (key := f"network_def.{name}") in settings)
    words = [network.rpartition(".")[2], "kl" + "".join(map(str, settings["grades"])), f"e{settings['epochs']}"]
    words += [f"lr{settings['learning_rate']:g}", f"seed{settings['seed']}"]
    words += ["finetuned"] * settings["finetune"] + ["distilled"] * ("teachers" in settings)
    if folds := settings["folds"]:
        words.append(f"fold{settings['fold']}of{folds}" if "fold" in settings else f"{folds}folds-pooled")
    return "-".join(words)


def open_experiment(client: "MlflowClient", name: str) -> str:
    """An experiment's id. A new one in a local database keeps its artifacts beside it, not in the working directory."""
    if experiment := client.get_experiment_by_name(name):
        return experiment.experiment_id
    scheme, _, database = client.tracking_uri.partition(":///")
    beside = Path(database).resolve().with_name("mlartifacts").as_uri() if scheme == "sqlite" else None
    kind = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens on its pages for language models
    return client.create_experiment(name, beside, kind)


def _log_parameters(client: "MlflowClient", run: "TrackedRun", parameters: dict[str, Any]) -> None:
    from mlflow.entities import Param

    new = [Param(name, str(value)) for name, value in parameters.items() if name not in run.data.params]
    client.log_batch(run.info.run_id, params=new)


def _final_metrics(summary: dict[str, Any]) -> dict[str, float]:
    return {f"final_{name}": metric["value"] for name, metric in summary.get("metrics", {}).items()}


def _log_evaluation(client: "MlflowClient", run_id: str, folder: Path) -> None:
    for path in folder.glob("*"):
        if path.name != "knees.csv":  # it has file names
            client.log_artifact(run_id, str(path), folder.name)


class MLflowRun:
    """Logs settings, versions, curves, plots and the bundle, and ends the run as FINISHED, FAILED or KILLED.

    MONAI's ``MLFlowHandler`` leaves a crashed run RUNNING and appends the next training to it. Here a resumed
    training reopens its own run, and no other. The pooled metrics of a cross-validation are one further run.
    No file's name or patient's id is logged.

    Args:
        run: the training.
        tracking_uri: an MLflow store or server. By default ``MLFLOW_TRACKING_URI``, or else ``mlflow.db`` in the
            run's folder or, for a fold, beside it.
        experiment_name: the MLflow experiment.
        tags: further tags for the run, such as ``mlflow.runName`` or ``mlflow.parentRunId``.
    """

    def __init__(self, run: Run, tracking_uri: str | None, experiment_name: str, tags: dict[str, str]) -> None:
        self.run, self.experiment_name, self.tags = run, str(experiment_name), tags
        self._chosen_uri = tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
        self._run_id = ""
        self._on_terminate: Any = None

    def attach(self, engine: Engine) -> None:
        if get_rank():
            return
        engine.add_event_handler(Events.STARTED, self._open)
        engine.add_event_handler(Events.ITERATION_STARTED, self._note_rate)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._log_epoch)
        engine.add_event_handler(Events.COMPLETED, self._finish)
        engine.add_event_handler(Events.EXCEPTION_RAISED, self._abort)

    @property
    def _shared(self) -> Path:
        """The folder of the default store, which the folds of a cross-validation have in common."""
        folder = self.run.folder
        return folder.parent if self.run.settings["folds"] and os.access(folder.parent, os.W_OK) else folder

    def _store(self, folder: Path) -> str:
        return self._chosen_uri or f"sqlite:///{(folder / 'mlflow.db').as_posix()}"

    def _find_or_create(self, uri: str, name: str, title: str) -> tuple["MlflowClient", "TrackedRun"]:
        with FileLock(self._shared / ".mlflow.lock"):  # folds may start or end at the same moment
            client = open_client(uri)
            experiment = open_experiment(client, self.experiment_name)
            found = client.search_runs([experiment], f"tags.siamgap_run = '{name}'")
            run = found[0] if found else client.create_run(experiment, run_name=title, tags={"siamgap_run": name})
        return client, run

    def _open(self, engine: Any) -> None:
        has_own_store = (self.run.folder / "mlflow.db").exists()  # as a fold of release 0.2 has
        self.uri = self._store(self.run.folder if has_own_store else self._shared)
        try:
            self.client, run = self._find_or_create(self.uri, self.run.record["name"], run_name(self.run.settings))
        except Exception as error:  # MLflow's, its database's or its server's
            cause = str(error).replace(self.uri, self._address)[:300]
            raise UserError(f"cannot log to MLflow at {self._address}: {cause}") from error
        self._run_id = run.info.run_id
        self.client.update_run(self._run_id, "RUNNING")
        if threading.current_thread() is threading.main_thread():  # so that `kill` ends the run as Ctrl-C does
            self._on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)

        data = {"data_fingerprint": self.run.fingerprint, "train_knees": len(self.run.train)}
        _log_parameters(self.client, run, self.run.shareable_settings | data | {"val_knees": len(self.run.val)})
        device = engine.state.device
        tags = {f"version.{name}": version(name) for name in ("monai", "torch", "numpy", "pytorch-ignite", "mlflow")}
        tags |= {"version.monai-siamgap": __version__, "version.python": platform.python_version()}
        tags["device"] = torch.cuda.get_device_name(device) if device.type == "cuda" else str(device)
        for name, value in (tags | self.tags).items():
            self.client.set_tag(self._run_id, name, value)

    def _log(self, metrics: dict[str, Any], epoch: int) -> None:
        """Log those that are one number; a confusion matrix is not."""
        from mlflow.entities import Metric

        values = {
            name: it.item() if isinstance(it, torch.Tensor) and it.numel() == 1 else it for name, it in metrics.items()
        }
        now, numbers = int(time.time() * 1000), {name: it for name, it in values.items() if isinstance(it, Real)}
        self.client.log_batch(self._run_id, [Metric(name, float(it), now, epoch) for name, it in numbers.items()])

    def _note_rate(self, engine: Any) -> None:
        self._rate = engine.optimizer.param_groups[0]["lr"]

    def _log_epoch(self, engine: Any) -> None:
        schedule = {"learning_rate": self._rate, "resolution": engine.network.resolution}
        self._log(engine.state.metrics | schedule, engine.state.epoch)

    def _finish(self, engine: Engine) -> None:
        self._log(_final_metrics(outcome(engine).summary), engine.state.epoch)
        _log_evaluation(self.client, self._run_id, self.run.folder / "validation")
        if (self.run.folder / "bundle").is_dir():
            self.client.log_artifacts(self._run_id, str(self.run.folder / "bundle"), "bundle")
            self._log_model()
        if outcome(engine).pooled:
            self._log_pooled(outcome(engine).pooled)
        self._end("FINISHED")
        if self.uri.startswith("http"):
            logger.info("See the run in MLflow at %s", self._address)
        else:
            command = f"MLFLOW_DISABLE_TELEMETRY=true mlflow ui --backend-store-uri {shlex.quote(self._address)}"
            logger.info("To see the run, open http://127.0.0.1:5000 after:\n%s", command)

    def _log_pooled(self, summary: dict[str, Any]) -> None:
        """Log a cross-validation's run, or bring it up to date."""
        settings = {name: value for name, value in self.run.shareable_settings.items() if name != "fold"}
        client, run = self._find_or_create(self._store(self._shared), summary["name"], run_name(settings))
        _log_parameters(client, run, settings | {"val_knees": summary["knees"]})
        for name, value in _final_metrics(summary).items():
            if run.data.metrics.get(name) != value:
                client.log_metric(run.info.run_id, name, value)
        for name in self.tags.keys() - {"mlflow.runName"}:
            client.set_tag(run.info.run_id, name, self.tags[name])
        _log_evaluation(client, run.info.run_id, self.run.folder / "out_of_fold")
        client.set_terminated(run.info.run_id)

    def _log_model(self) -> None:
        """Log the bundle as ``runs:/RUN/model``, with this package's code, which is on no package index."""
        from mlflow.models import ModelSignature
        from mlflow.pyfunc import save_model
        from mlflow.types import ColSpec, Schema

        columns = table_columns(Bundle(self.run.folder).pipeline().measurements.infos).items()
        outputs: list = [
            ColSpec(kind, name, required=name in KNEE_COLUMNS and kind == "string") for name, kind in columns
        ]
        # MLflow warns that there is no input example, which would have to be a path on this machine.
        with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
            code, model = Path(scratch, "monai_siamgap"), Path(scratch, "model")
            shutil.copytree(Path(__file__).parents[2], code, ignore=shutil.ignore_patterns("bundle", "__pycache__"))
            save_model(
                str(model),
                loader_module="monai_siamgap.integrations.mlflow_model",
                data_path=str(self.run.folder / "bundle"),
                code_paths=[str(code)],
                signature=ModelSignature(Schema([ColSpec("string", "file")]), Schema(outputs)),
                pip_requirements=[line for line in requires("monai-siamgap") or () if "extra ==" not in line],
            )
            self.client.log_artifacts(self._run_id, str(model), "model")

    def _abort(self, error: BaseException) -> None:
        if self._run_id:
            self._end("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
        raise error

    def _end(self, status: str) -> None:
        if self._on_terminate is not None:
            signal.signal(signal.SIGTERM, self._on_terminate)
        self.client.set_terminated(self._run_id, status)

    @property
    def _address(self) -> str:
        """The store's address without its password."""
        password = urlsplit(self.uri).password
        return self.uri.replace(f":{password}@", ":PASSWORD@") if password else self.uri
