"""A training run's folder: what it was started with, and where it stopped."""

import hashlib
import json
import logging
import uuid
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events

from monai_siamgap.datasets import Cohort, CropDataset
from monai_siamgap.errors import UserError
from monai_siamgap.files import atomic, lock, require_empty, write_json
from monai_siamgap.runtime.bundles import FORMAT
from monai_siamgap.runtime.distributed import gather, rank, world_size
from monai_siamgap.training.evaluation import refuse_seen

logger = logging.getLogger(__name__)


class Run:
    """One training and its output folder, whose record is ``run.json``. Nothing is read or written before ``start``.

    Args:
        output_dir: a new or empty folder, or one that holds a run with the same settings and data.
        settings: what decides the result, by config id.
        cohort: the dataset.
        train, val: its knees for training and validation.
    """

    def __init__(
        self, output_dir: str, settings: dict[str, Any], cohort: Cohort, train: CropDataset, val: CropDataset
    ) -> None:
        self.folder = Path(output_dir).resolve()
        self.cohort, self.train, self.val = cohort, train, val
        self.settings = settings | {"grades": cohort.grades, "processes": world_size()}
        self.record: dict[str, Any] = {}
        self._file = self.folder / "run.json"

    def start(self, trainer: Engine) -> None:
        """Check the folder and all the data; then train, or go on training.

        Raises:
            UserError: if the folder holds anything else, or the data cannot be trained on.
        """
        self.cohort.require_every_grade()
        self._check_folder()
        self.fingerprint = self._check_data()
        if self.record.get("fingerprint", self.fingerprint) != self.fingerprint:
            raise UserError(f"{self.folder} holds a run on other data; choose another --output_dir")
        if len(set(gather(self.fingerprint))) > 1:
            raise UserError("the machines' copies of the dataset differ")
        if self.record.get("finished"):
            logger.info("This run has finished already. Its bundle is %s", self.folder / "bundle")
        elif rank():
            trainer.run()
        else:
            with lock(self.folder):
                name = self.record.get("name", f"siamgap-{uuid.uuid4().hex[:8]}")
                self._note(format=FORMAT, name=name, settings=self.settings, fingerprint=self.fingerprint)
                self.cohort.save_split(self.folder)
                trainer.run()
                self._note(finished=True)

    @property
    def shareable_settings(self) -> dict[str, Any]:
        """The settings without paths, in which people leave names."""
        settings = {name: value for name, value in self.settings.items() if name not in ("teachers", "average_with")}
        if Path(str(settings.get("pretrained"))).is_dir():
            settings["pretrained"] = "a local folder"
        return settings

    def _note(self, **facts: Any) -> None:
        self.record |= facts
        write_json(self._file, self.record)

    def _check_folder(self) -> None:
        if self.folder.is_relative_to(self.cohort.folder.resolve()):
            raise UserError(f"output_dir {self.folder} is inside the dataset, where its plots would count as knees")
        saved: dict[str, Any] = json.loads(self._file.read_bytes()) if self._file.is_file() else {}
        self.record = gather(saved)[0]
        if not self.record:
            if not rank():
                require_empty(self.folder)
            return
        if self.record["format"] > FORMAT:
            raise UserError(f"{self.folder} holds a run of a later monai-siamgap; upgrade the package")
        stored = self.record["settings"]
        for name in self.settings | stored:
            if stored.get(name) != self.settings.get(name):
                raise UserError(
                    f"{self.folder} holds a run with {name} {stored.get(name)}, not {self.settings.get(name)}; "
                    "repeat its command to resume it, or choose another --output_dir"
                )

    def _check_data(self) -> str:
        """Read every knee, so that a bad one stops the run now, and hash the pixels and labels that it uses."""
        test = CropDataset(self.cohort.records("test"), self.val.transform, self.val.cache_dir)
        for held_out in (self.val, test):
            refuse_seen(held_out, set(self.train.digests), "is in the training split too, perhaps under another name")
        logger.info(
            "Knees: %d to train, %d to validate, %d kept for the test", len(self.train), len(self.val), len(test)
        )
        content = [[part.digests, part.labels.tolist()] for part in (self.train, self.val)]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


class Checkpoint:
    """Saves ``checkpoint.pt`` after each epoch, and starts from it if it is there.

    It holds no random state, since :meth:`ShuffledBatches.set_epoch` derives that anew for each epoch.

    Args:
        run: where to save.
        parts: what has a state besides the trainer, by name.
    """

    def __init__(self, run: Run, parts: dict[str, Any]) -> None:
        self.path = run.folder / "checkpoint.pt"
        self.parts = parts

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._load)
        if not rank():
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._save)

    def _stateful(self, engine: Any) -> dict[str, Any]:
        return self.parts | {"trainer": engine} | ({"scaler": engine.scaler} if engine.scaler else {})

    def _load(self, engine: Engine) -> None:
        saved = not rank() and self.path.is_file()  # other machines may not see the folder
        if state := gather(torch.load(self.path, map_location="cpu", weights_only=True) if saved else None)[0]:
            for name, part in self._stateful(engine).items():
                if name in state:
                    part.load_state_dict(state[name])
            logger.info("Resuming after epoch %d of %d", engine.state.epoch, engine.state.max_epochs)

    def _save(self, engine: Engine) -> None:
        with atomic(self.path) as partial:
            torch.save({name: part.state_dict() for name, part in self._stateful(engine).items()}, partial)
