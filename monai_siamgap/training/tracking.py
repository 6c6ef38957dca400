"""One MLflow run for each training, from its first step to however it ends."""

import json
import logging
import os
import platform
import shlex
import signal
import threading
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import torch
from ignite.engine import Engine, Events

from monai_siamgap import __version__
from monai_siamgap.errors import UserError
from monai_siamgap.training.run import Run

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # MLflow reads it on import

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

logger = logging.getLogger(__name__)


class Tracking:
    """Logs settings, versions, curves, plots and the bundle, and ends the run as FINISHED, FAILED or KILLED.

    MONAI's ``MLFlowHandler`` leaves a crashed run RUNNING and appends the next training to it. Here a resumed
    training reopens its own run, and no other. No file's name or patient's id is logged.

    Args:
        run: the training.
        tracking_uri: an MLflow store or server. By default ``MLFLOW_TRACKING_URI``, or else ``mlflow.db`` in the
            run's folder.
        experiment_name: the MLflow experiment.
    """

    def __init__(self, run: Run, tracking_uri: str | None, experiment_name: str) -> None:
        self.run, self.experiment_name = run, str(experiment_name)
        own_store = f"sqlite:///{(run.folder / 'mlflow.db').as_posix()}"
        self.uri = tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or own_store
        self._run_id: str | None = None
        self._on_terminate: Any = None

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._open)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._log_epoch)
        engine.add_event_handler(Events.COMPLETED, self._finish)
        engine.add_event_handler(Events.EXCEPTION_RAISED, self._abort)

    def _open(self, engine: Any) -> None:
        logging.getLogger("mlflow").setLevel(logging.WARNING)
        try:
            self.client = MlflowClient(self.uri)
            experiment = self._experiment()
            name = self.run.record["name"]
            found = self.client.search_runs([experiment], f"tags.siamgap_run = '{name}'")
            run = found[0] if found else self.client.create_run(experiment, run_name=name, tags={"siamgap_run": name})
        except MlflowException as error:
            raise UserError(f"cannot log to MLflow at {self._address}: {error.message[:300]}") from error
        self._run_id = run.info.run_id
        self.client.update_run(self._run_id, "RUNNING")
        if threading.current_thread() is threading.main_thread():  # so that `kill` ends the run as Ctrl-C does
            self._on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)

        data = {"data_fingerprint": self.run.fingerprint, "train_knees": len(self.run.train)}
        parameters = self.run.shareable_settings | data | {"val_knees": len(self.run.val)}
        self.client.log_batch(self._run_id, params=[Param(name, str(value)) for name, value in parameters.items()])
        device = engine.state.device
        tags = {f"version.{name}": version(name) for name in ("monai", "torch", "numpy", "pytorch-ignite", "mlflow")}
        tags |= {"version.monai-siamgap": __version__, "version.python": platform.python_version()}
        tags["device"] = torch.cuda.get_device_name(device) if device.type == "cuda" else str(device)
        for name, value in tags.items():
            self.client.set_tag(self._run_id, name, value)

    def _experiment(self) -> str:
        if experiment := self.client.get_experiment_by_name(self.experiment_name):
            return experiment.experiment_id
        # Left to itself, a local database puts artifacts under whatever the working directory is.
        is_file = self.uri.startswith("sqlite:///")
        beside = Path(self.uri.removeprefix("sqlite:///")).resolve().with_name("mlartifacts")
        return self.client.create_experiment(self.experiment_name, beside.as_uri() if is_file else None)

    def _log(self, figures: dict[str, float], epoch: int) -> None:
        now = int(time.time() * 1000)
        self.client.log_batch(self._run_id, [Metric(name, value, now, epoch) for name, value in figures.items()])

    def _log_epoch(self, engine: Any) -> None:
        schedule = {"learning_rate": engine.optimizer.param_groups[0]["lr"], "resolution": engine.network.resolution}
        self._log(engine.state.metrics | schedule, engine.state.epoch)

    def _finish(self, engine: Engine) -> None:
        validation = self.run.folder / "validation"
        figures = json.loads((validation / "metrics.json").read_bytes())["metrics"]
        self._log({f"final_{name}": figure["value"] for name, figure in figures.items()}, engine.state.epoch)
        for path in [validation / "metrics.json", *validation.glob("*.png")]:  # knees.csv has file names
            self.client.log_artifact(self._run_id, str(path), "validation")
        self.client.log_artifacts(self._run_id, str(self.run.folder / "bundle"), "bundle")
        self._end("FINISHED")
        if self.uri.startswith("http"):
            logger.info("See the run in MLflow at %s", self._address)
        else:
            command = f"MLFLOW_DISABLE_TELEMETRY=true mlflow ui --backend-store-uri {shlex.quote(self._address)}"
            logger.info("To see the run, open http://127.0.0.1:5000 after:\n%s", command)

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
