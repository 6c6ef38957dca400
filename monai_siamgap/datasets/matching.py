"""Which rows of a label table belong to which film, and to which of its knees."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from monai_siamgap.anatomy.sides import stem
from monai_siamgap.datasets.layouts import patient_of
from monai_siamgap.datasets.tables import Row, identity
from monai_siamgap.errors import UserError
from monai_siamgap.radiographs.dicom import discreetly, is_dicom, read_header


def _barcodes(row: Row) -> set[str]:
    """The OAI names a film's folder by the last eight digits of its barcode."""
    code = identity(row["barcode"])
    return {code, identity(code[-8:])} if code else set()


def _file_key(name: str) -> str:
    """A path as it is compared: without its extension, which changes when films are converted."""
    path = Path(name.replace("\\", "/"))
    return identity((path.parent / stem(path)).as_posix()) if name else ""


def _tails(name: str) -> set[str]:
    """The ends of another machine's full path. One that exists here names that file alone."""
    if not re.match(r"(\w:)?[/\\]", name) or os.path.lexists(name):
        return set()
    parts = _file_key(name).split("/")
    return {"/".join(parts[start:]) for start in range(1, len(parts))}


def _patient_names(relative: Path, tagged: str) -> list[str]:
    """What may name a film's patient. Small numbers also count images and grades, so they come with conditions."""
    folders, name = list(relative.parts[:-1]), stem(relative)
    if identity(tagged) in map(identity, folders):
        return [tagged]
    if folders and re.fullmatch(r"0*\d{1,3}", name):
        return [tagged, *folders]
    if name[0].isdigit():
        folders = [folder for folder in folders if not re.fullmatch(r"\d{1,3}", folder)]
    return [tagged, *folders, name, patient_of(relative), re.split(r"[ _]|-knee", name, flags=re.I)[0]]


class Labels:
    """The graded rows of a table, looked up by file name, or else by barcode, or else by patient.

    Raises:
        UserError: if two rows give one knee different grades.
    """

    def __init__(self, rows: Iterable[Row]) -> None:
        self.rows = [row for row in rows if row.grade is not None]
        self._by: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
        first: dict[tuple[str, ...], Row] = {}
        for row in self.rows:
            file, patient = _file_key(row["file"]), identity(row["patient"])
            other = first.setdefault((file or identity(row["barcode"]) or patient, row.side), row)
            if other.grade != row.grade:
                choice = "; choose a reading project with --project" if other["project"] != row["project"] else ""
                raise UserError(
                    f"conflicting grades for one knee: KL-{other.grade} in {other.where}, "
                    f"and KL-{row.grade} in {row.where}{choice}"
                )
            for way, names in (
                ("file", {file}),
                ("tail", _tails(row["file"])),
                ("barcode", _barcodes(row)),
                ("patient", set() if file else {patient}),
            ):
                for name in names - {""}:
                    self._by[way][name].append(row)

    def for_film(self, path: Path, folder: Path) -> tuple[list[Row], str]:
        """The rows of a film below a folder, and the film's patient."""
        relative, tags = path.relative_to(folder), _tags(path)
        files = [path.absolute(), relative, folder.name / relative, path.name]
        candidates = {
            "file": [_file_key(str(file)) for file in files],
            "tail": [_file_key(str(folder.resolve().name / relative))],
            "barcode": [tags.get("AccessionNumber", ""), *re.findall(r"\d{7,}", str(relative))],
            "patient": _patient_names(relative, tags.get("PatientID", "")),
        }
        for way, names in candidates.items():
            found = [self._by[way][name] for name in dict.fromkeys(map(identity, names)) if name in self._by[way]]
            if way == "patient" and (len(found) > 1 or self._is_another_visit(found, tags, relative)):
                break
            if way == "tail" and len({_file_key(row["file"]) for rows in found for row in rows}) > 1:
                break
            if found:
                return found[0], identity(found[0][0]["patient"] or tags.get("PatientID", "")) or patient_of(path)
        return [], ""

    def _is_another_visit(self, found: list[list[Row]], tags: dict[str, str], relative: Path) -> bool:
        """A film that carries a barcode, and not the table's, is not the one that was graded."""
        has_barcode = re.fullmatch(r"0?166\d{8}", tags.get("AccessionNumber", "")) or any(
            re.fullmatch(r"0\d{7}", part) for part in relative.parts[:-1]
        )
        return bool(found and found[0][0]["barcode"] and has_barcode)


def _tags(path: Path) -> dict[str, str]:
    with discreetly(), suppress(Exception):  # a damaged file is refused, with its reason, when its pixels are read
        if is_dicom(path):
            header = read_header(path)
            return {name: str(header.get(name) or "") for name in ("PatientID", "AccessionNumber")}
    return {}
