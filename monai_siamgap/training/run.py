"""A training run's folder: what it was started with, and where it stopped."""

import hashlib
import json
import logging
import uuid
from pathlib import Path
from typing import Any, cast

from ignite.distributed import get_rank, get_world_size
from monai.bundle import ConfigParser
from monai.engines import SupervisedTrainer

from monai_siamgap.bundles.migration import upgrade_settings
from monai_siamgap.compute.devices import keep_freed_memory
from monai_siamgap.datasets import CropDataset, LabelledDataset
from monai_siamgap.datasets.checking import check_crops, write_non_crops
from monai_siamgap.errors import UserError
from monai_siamgap.files import children, lock, require_empty, write_json
from monai_siamgap.networks import GradingNet
from monai_siamgap.release import FORMAT
from monai_siamgap.training.definition import Definition
from monai_siamgap.training.distributed import gather
from monai_siamgap.training.evaluation import refuse_seen
from monai_siamgap.training.starting import keep_grades

logger = logging.getLogger(__name__)

RUN_FILE = "run.json"
_FOLDERS = ("teachers", "average_with", "network.trunk_from")


class Run:
    """One training and its output folder, whose record is ``run.json``. Nothing is written before ``start``.

    Args:
        output_dir: a new or empty folder, or one that holds a run with the same settings and data.
        parser: of the running config.
        cohort: the dataset.
        train, val: its knees for training and validation.
        check_crops: have the locator check that the images are knee crops.
    """

    def __init__(
        self,
        output_dir: str,
        parser: ConfigParser,
        cohort: LabelledDataset,
        train: CropDataset,
        val: CropDataset,
        check_crops: bool,
    ) -> None:
        self.folder, self.definition = Path(output_dir).resolve(), Definition(parser)
        self.cohort, self.train, self.val, self.check_crops = cohort, train, val, check_crops
        self.settings: dict[str, Any] = self.definition.settings() | {
            "grades": cohort.grades,
            "processes": get_world_size(),
        }
        self.record: dict[str, Any] = {}
        # Now, since stock handlers create their files as they are built.
        self._was_empty = not self.folder.exists() or (self.folder.is_dir() and not children(self.folder))
        self._file = self.folder / RUN_FILE

    def start(self, trainer: SupervisedTrainer) -> None:
        """Check the folder and all the data; then train, or go on training.

        Raises:
            UserError: if the folder holds anything else, or the data cannot be trained on.
        """
        self.check()
        keep_freed_memory()
        if self.record.get("finished"):
            logger.info("This run has finished already. Its bundle is %s", self.folder / "bundle")
            return
        # A run that is resumed has been checked.
        files = [it["image"] for it in self.cohort.records("all")] if self.check_crops and not self.record else []
        non_crops = check_crops(files, self.definition.bundle, str(trainer.state.device))
        if absent := self.cohort.absent_grades("train"):
            keep_grades(cast(GradingNet, trainer.network), self.cohort.grades, absent, self.definition.bundle)
            names = " or ".join(f"KL-{grade}" for grade in absent)
            logger.warning("No training knee is %s, so the model keeps the starting model's weights for that", names)
        if get_rank():
            trainer.run()
            return
        with lock(self.folder):
            name = self.record.get("name", f"siamgap-{uuid.uuid4().hex[:8]}")
            self._note(format=FORMAT, name=name, settings=self.settings, fingerprint=self.fingerprint)
            self.cohort.save_split(self.folder)
            write_non_crops(non_crops, self.folder)
            trainer.run()
            self._note(finished=True)

    def check(self) -> None:
        """Check that the folder and the data belong together, and set the data's ``fingerprint``."""
        self.cohort.require_trainable(self.definition.bundle.grades if self.definition.finetune else ())
        self._check_folder()
        self.fingerprint = self._check_data()
        if self.record.get("fingerprint", self.fingerprint) != self.fingerprint:
            raise UserError(f"{self.folder} holds a run on other data; choose another --output_dir")
        if len(set(gather(self.fingerprint))) > 1:
            raise UserError("the machines' copies of the dataset differ")

    @property
    def shareable_settings(self) -> dict[str, Any]:
        """The settings without paths, which may contain a patient's name."""
        settings = {name: value for name, value in self.settings.items() if name not in _FOLDERS}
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
            if not get_rank() and not self._was_empty:
                require_empty(self.folder)
            return
        if self.record["format"] > FORMAT:
            raise UserError(f"{self.folder} holds a run of a later monai-siamgap; upgrade the package")
        stored = upgrade_settings(self.record["settings"], self.record["format"], self.settings)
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
        content = [[split.digests, split.labels.tolist()] for split in (self.train, self.val)]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
