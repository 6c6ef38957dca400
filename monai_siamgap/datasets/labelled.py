"""A dataset folder as the bundle's configs use it."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from monai_siamgap.datasets.splits import fold_knees, split_knees
from monai_siamgap.errors import UserError
from monai_siamgap.files import write_csv
from monai_siamgap.grades import KL_GRADES, choose_grades
from monai_siamgap.labels.layouts import SPLITS, LabelledCrop, find_knees
from monai_siamgap.labels.tables import read_table
from monai_siamgap.records.patients import shared_id

SPLIT_FILE = "split.csv"


class LabelledDataset:
    """The labelled knees of a dataset, split by patient.

    Args:
        dataset_dir: a folder in one of the layouts of :func:`find_knees`. None gives no knees, so that MONAI can
            check a config without data.
        grades: the KL grades to use, which become classes 0, 1, ... Knees of other grades are left out.
        earlier_run: a training run's folder. If the dataset has no split, patients keep that run's. Folds fit
            those of that run and of the runs beside it.
        folds, fold: validate on one of so many folds of the patients.
        spread: as for :func:`split_knees`.
    """

    def __init__(
        self,
        dataset_dir: str | Path | None,
        grades: Sequence[int] | str = KL_GRADES,
        earlier_run: str | Path | None = None,
        folds: int | None = None,
        fold: int | None = None,
        spread: bool = True,
    ) -> None:
        if (folds is None) != (fold is None) or (fold or 0) > (folds or 0):
            raise UserError("cross-validation takes both --folds N and --fold K, with K from 1 to N")
        self._dataset_dir = dataset_dir
        self.grades = choose_grades(grades)
        self.knees = [] if dataset_dir is None else find_knees(self.folder)
        if self.knees and folds:
            runs = [it.parent for it in Path(earlier_run).resolve().parent.glob("*/run.json")] if earlier_run else []
            begun = ({patient for patient, split in _saved_split(run).items() if split == "val"} for run in runs)
            self.knees = fold_knees(self.knees, folds, fold or 0, begun, spread)
        elif self.knees:
            self.knees = split_knees(self.knees, _saved_split(Path(earlier_run)) if earlier_run else {}, spread=spread)

    @property
    def folder(self) -> Path:
        """The dataset's folder."""
        if self._dataset_dir is None:
            raise UserError("give the folder of labelled knee crops with --dataset_dir")
        return Path(self._dataset_dir).expanduser()

    @property
    def num_classes(self) -> int:
        """How many grades are in use."""
        return len(self.grades)

    def records(self, split: str) -> list[dict[str, Any]]:
        """MONAI's data list for a split, or for ``all``: ``image``, ``label``, ``patient``, ``side`` and ``file``."""
        return [
            {
                "image": knee.path,
                "label": self.grades.index(knee.grade),
                "patient": knee.patient,
                "side": knee.side,
                "file": self._name(knee),
            }
            for knee in self.knees
            if split in (knee.split, "all") and knee.grade in self.grades
        ]

    def held_out(self, split: str | None) -> str:
        """The split to evaluate: the one asked for, or else the test split if there is one, or else validation."""
        split = split or ("test" if self.records("test") else "val")
        if split not in (*SPLITS[1:], "all"):
            raise UserError(f"split must be val, test or all, not {split!r}")
        if not self.records(split):
            raise UserError(f"{self.folder} has no knee of grades {self.grades} in its {split} split")
        return split

    def absent_grades(self, split: str) -> list[int]:
        """The grades in use that no knee of a split has."""
        return sorted(set(self.grades) - {knee.grade for knee in self.knees if knee.split == split})

    def require_trainable(self, known: Collection[int] = ()) -> None:
        """Refuse a dataset that validates nothing, or cannot teach a grade that is not ``known`` to the network."""
        absent = self.absent_grades("train")
        if unknown := [grade for grade in absent if grade not in known]:
            raise UserError(
                f"{self.folder} has no KL-{unknown[0]} knee in its train split; add knees of that grade, "
                "leave it out with --grades (such as --grades 0,2), or fine-tune a model that knows it"
            )
        if self.num_classes - len(absent) < 2:
            raise UserError(f"{self.folder} needs knees of two or more of the grades {self.grades} in its train split")
        if not self.records("val"):
            raise UserError(f"{self.folder} has no knee of grades {self.grades} in its val split; add knees")

    def save_split(self, folder: Path) -> None:
        """Write every knee's split as a label table."""
        rows = [[self._name(knee), knee.grade, knee.patient, knee.split] for knee in self.knees]
        write_csv(folder / SPLIT_FILE, ["file", "grade", "patient", "split"], rows)

    def _name(self, knee: LabelledCrop) -> str:
        return Path(os.path.relpath(knee.path, self.folder)).as_posix()


def _saved_split(run: Path) -> dict[str, str]:
    """Each patient's split in a training run; nothing for any other folder."""
    if not (run / SPLIT_FILE).is_file():
        return {}
    return {shared_id(row.patient): row.split for row in read_table(run / SPLIT_FILE, "patient").rows}
