"""Finding labelled knee crops in the layouts that people have."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from monai_siamgap.errors import UserError
from monai_siamgap.files import children, walk
from monai_siamgap.grades import parse_grade
from monai_siamgap.labels.readers import verdict_that_counts
from monai_siamgap.labels.tables import TABLE_SUFFIXES, LabelRow, read_table
from monai_siamgap.radiographs.reading import is_image
from monai_siamgap.records.ids import OAI_ID, identity, patient_of, without_side
from monai_siamgap.records.names import side_in_text, stem
from monai_siamgap.records.patients import shared_id

SPLITS = ("train", "val", "test")
_SPLIT_NAMES = {split: split for split in SPLITS} | {"training": "train", "valid": "val", "validation": "val"}
_SPLIT_NAMES["testing"] = "test"
# Chen's test knees once more, cut by a detector: pooled with the rest, they would leak.
_NEVER_POOLED = "auto_test"


@dataclass(frozen=True)
class LabelledCrop:
    """A crop with its KL grade. ``split`` is one of ``SPLITS``, or empty where the dataset does not say.

    ``source``, ``date`` and ``visit`` say where a crop that this package cuts has come from.
    """

    path: Path
    grade: int
    patient: str
    split: str = ""
    side: str = ""
    source: str = ""
    date: str = ""
    visit: str = ""

    @property
    def patient_key(self) -> str:
        """The patient's id as it is compared; ``patient`` is as it was typed."""
        return shared_id(self.patient)


def require_one_patient_a_name(patients: Mapping[Path, str]) -> None:
    """Refuse a table that separates two knees whose names say that they are one patient's, as row numbers do."""
    first: dict[tuple[object, str], Path] = {}
    for path, patient in patients.items():
        is_oai = OAI_ID.match(path.name)
        if is_oai or without_side(stem(path)) != stem(path):
            other = first.setdefault((None if is_oai else path.parent, identity(patient_of(path))), path)
            if shared_id(patients[other]) != shared_id(patient):
                raise UserError(
                    f"by their names {other} and {path} are one patient's, but the table gives them two; "
                    "if its id column only numbers the rows or knees, rename that column"
                )


def split_of(row: LabelRow, advice: str = "") -> str:
    """The split that a table's row names, if any."""
    if row.split and row.split.lower() not in _SPLIT_NAMES:
        raise UserError(f"{row.where}: unknown split {row.split!r}; write train, val or test{advice}")
    return _SPLIT_NAMES.get(row.split.lower(), "")


def find_knees(folder: Path) -> list[LabelledCrop]:
    """The knees of a dataset: a folder with ``labels.csv``, split folders of grade folders, or grade folders.

    Raises:
        UserError: if the layout is none of these, or a grade is unknown.
    """
    if not folder.is_dir():
        raise UserError(f"dataset_dir {folder} is not a folder")
    tables = [path for path in children(folder) if path.suffix.lower() in TABLE_SUFFIXES]
    labels = [path for path in tables if path.stem.lower() == "labels"]
    if labels:
        return _from_table(labels)
    folders = [path for path in children(folder) if path.is_dir() and path.name.lower() != _NEVER_POOLED]
    splits = {path: _SPLIT_NAMES.get(path.name.lower()) for path in folders}
    if any(splits.values()) and any(path.is_dir() for split in folders if splits[split] for path in children(split)):
        _refuse_images([path for path in folders if not splits[path]], "is in no train, val or test folder")
        return [knee for path, split in splits.items() if split for knee in _from_grade_folders(path, split)]
    if any(parse_grade(path.name) is not None for path in folders):
        return _from_grade_folders(folder, "")
    for archive in ("KneeXrayData", "ClsKLData", "kneeKL299", "kneeKL224"):
        if (folder / archive).is_dir():
            return find_knees(folder / archive)
    if tables := [path for path in tables if path.suffix.lower() != ".txt"] or tables:
        return _from_table(tables)
    raise UserError(f"{folder} has no train/val/test folders, no grade folders (0 to 4) and no label table")


def _images(path: Path) -> list[Path]:
    files = walk(path) if path.is_dir() else [path]
    return [file for file in files if is_image(file) and _NEVER_POOLED not in file.relative_to(path.parent).parts]


def _refuse_images(paths: list[Path], why: str) -> None:
    for path in paths:
        if images := _images(path):
            raise UserError(f"{images[0]} {why}")


def _from_grade_folders(folder: Path, split: str) -> list[LabelledCrop]:
    grades = {path: parse_grade(path.name) if path.is_dir() else None for path in children(folder)}
    _refuse_images([path for path in grades if grades[path] is None], "has an unknown grade: folders are named 0 to 4")
    return [
        LabelledCrop(image, grade, patient_of(image), split, side_in_text(stem(image)))
        for path, grade in grades.items()
        if grade is not None
        for image in _images(path)
    ]


def _from_table(tables: list[Path]) -> list[LabelledCrop]:
    if len(tables) > 1:
        raise UserError(f"{tables[0]} and {tables[1].name} could each be the label table; name only one 'labels'")
    folder = tables[0].parent
    by_name = defaultdict(list)
    for image in _images(folder):
        for name in {image.relative_to(folder).as_posix().casefold(), image.name.casefold(), identity(stem(image))}:
            by_name[name].append(image)
    knees: dict[Path, LabelledCrop] = {}
    table = read_table(tables[0], "file")
    for row in table.rows:
        name = row.file.replace("\\", "/")
        if _NEVER_POOLED in (*name.split("/"), row.split.lower()):
            continue
        matches = [folder / name] if (folder / name).is_file() else by_name[identity(name)]
        if len(matches) != 1:
            raise UserError(f"{row.where}: {len(matches) or 'no'} images in {folder} are named {row.file!r}")
        if "patient" in table.roles and not row.patient:
            raise UserError(f"{row.where}: {row.file} has no patient")
        knee = _knee_of(row, matches[0], folder)
        first = knees.setdefault(knee.path, knee)
        if (first.grade, first.patient_key, first.split) != (knee.grade, knee.patient_key, knee.split):
            raise UserError(f"{row.where}: {row.file} is listed twice, with another grade, patient or split")
    require_one_patient_a_name({path: knee.patient for path, knee in knees.items()})
    return sorted(knees.values(), key=lambda knee: knee.path)


def _knee_of(row: LabelRow, image: Path, folder: Path) -> LabelledCrop:
    if not (verdict := verdict_that_counts(row.verdicts)).isdigit():
        raise UserError(f"{row.where}: {row.file} has no grade")
    above = image.relative_to(folder).parts[0] if image.is_relative_to(folder) else ""
    split = split_of(row) or _SPLIT_NAMES.get(above.lower(), "")
    return LabelledCrop(
        image, int(verdict), row.patient or patient_of(image), split, row.side or side_in_text(stem(image))
    )
