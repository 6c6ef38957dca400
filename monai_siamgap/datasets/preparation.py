"""``siamgap prepare``: films and a label table to a training dataset, split by patient."""

import hashlib
import logging
import shutil
from collections import Counter, defaultdict
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from monai_siamgap.bundles.bundle import Bundle
from monai_siamgap.compute.devices import choose_device
from monai_siamgap.datasets.splits import split_knees
from monai_siamgap.errors import UserError
from monai_siamgap.files import require_empty, walk, write_csv
from monai_siamgap.inference.finder import KneeFinder
from monai_siamgap.labels.layouts import SPLITS, LabelledCrop, require_one_patient_a_name, split_of
from monai_siamgap.labels.matching import Labels, Match
from monai_siamgap.labels.pairing import Candidate, pair
from monai_siamgap.labels.tables import Row, read_labels
from monai_siamgap.radiographs.reading import is_image

logger = logging.getLogger(__name__)

_SHOWN = 20


def prepare(films: Path, table: Path, output: Path, project: str | None = None) -> list[tuple[str, str]]:
    """Cut out each labelled knee, and write ``crops/``, ``labels.csv`` and ``unmatched.csv`` into a new folder.

    Args:
        films: a folder of radiographs.
        table: grades by file, OAI barcode, patient or accession number, with the side where a film has two knees,
            and the date or visit where a patient has several.
        output: the dataset's folder.
        project: use only the rows of this OAI reading project.

    Returns:
        Each row, film and knee that was left out, and why.

    Raises:
        UserError: on conflicting grades, or if no knee could be matched. Nothing is written then.
    """
    require_empty(output)
    if not films.is_dir():
        raise UserError(f"{films} is not a folder")
    rows = read_labels(table, project)
    preparation = _Preparation(films, Labels(rows))
    try:
        knees = preparation.cut_knees(output / "crops")
        left_out = [(row.where, "no grade") for row in rows if row.grade is None] + preparation.left_out()
        if not knees:
            raise UserError("no knee could be matched: " + "; ".join(map(": ".join, left_out[:1] + left_out[-1:])))
        knees = sorted(split_knees(knees, together=preparation.identical), key=lambda knee: knee.path)
    except BaseException:
        shutil.rmtree(output / "crops", ignore_errors=True)
        raise
    write_tables(output, knees, preparation.origins, left_out)
    return left_out


def write_tables(
    output: Path, knees: list[LabelledCrop], origins: dict[Path, tuple[str, ...]], left_out: list[tuple[str, str]]
) -> None:
    """Write a dataset's two tables and sum it up. ``origins`` has each crop's side, source, date and visit."""
    write_csv(output / "unmatched.csv", ["what", "why"], left_out)
    lines = [[f"crops/{it.path.name}", it.grade, it.patient, it.split, *origins[it.path]] for it in knees]
    write_csv(output / "labels.csv", ["file", "grade", "patient", "split", "side", "source", "date", "visit"], lines)

    for what, why in left_out[:_SHOWN]:
        logger.info("Left out: %s: %s", what, why)
    splits = ", ".join(f"{count} {split}" for split, count in Counter(knee.split for knee in knees).most_common())
    logger.info(
        "%d knees (%s) are in %s. %d left out: see unmatched.csv there.", len(knees), splits, output, len(left_out)
    )


class _Preparation:
    """Pairs knees with rows, and remembers what found no partner."""

    def __init__(self, folder: Path, labels: Labels) -> None:
        self.labels = labels
        matches = {path: labels.for_film(path, folder) for path in walk(folder) if is_image(path)}
        self._matches = {path: match for path, match in matches.items() if match.named}
        require_one_patient_a_name({path: match.patient for path, match in self._matches.items() if match.rows})
        self.origins: dict[Path, tuple[str, ...]] = {}
        self.identical: list[list[LabelledCrop]] = []
        self._unmatched = [(str(path), match.why) for path, match in matches.items() if not match.named]
        self._used: set[str] = set()

    def cut_knees(self, folder: Path) -> list[LabelledCrop]:
        """Save the crop of each knee that has one row, which fits no other knee."""
        folder.mkdir(parents=True)
        pairs, left_out = pair(self._candidates(folder))
        self._unmatched += left_out
        by_image = defaultdict(list)
        for found, rows in pairs:
            row = rows[0]
            assert row.grade is not None
            knee = LabelledCrop(found.crop, row.grade, row["patient"] or found.match.patient, split_of(row))
            self.origins[knee.path] = (found.side or row.side, found.file, _date(row, found.match), row["visit"])
            self._used.update(row.where for row in rows)
            by_image[hashlib.sha256(knee.path.read_bytes()).digest()].append(knee)
        self.identical = [self._in_one_split(copies) for copies in by_image.values()]
        knees = [knee for copies in self.identical for knee in copies]
        for path in set(folder.iterdir()) - {knee.path for knee in knees}:
            path.unlink()
        return knees

    def left_out(self) -> list[tuple[str, str]]:
        """Films and knees without a row, then rows without a knee."""
        return self._unmatched + [
            (row.where, "no knee matched") for row in self.labels.rows if row.where not in self._used
        ]

    def _candidates(self, folder: Path) -> list[Candidate]:
        """Every finding on the films that the table names. Those that a row fits have their crops saved."""
        readings = KneeFinder(Bundle(), choose_device()).read(self._matches)
        candidates, saved = [], 0
        for reading in tqdm(readings, "Finding knees", len(self._matches), disable=None):
            for finding in reading.findings:
                path = folder / f"{saved + 1:06d}.png"
                candidates.append(Candidate.of(finding, self._matches[reading.path], len(reading.findings), path))
                if candidates[-1].own_rows()[0]:
                    assert finding.crop is not None
                    Image.fromarray(finding.crop[0].numpy()).save(path)
                    saved += 1
        return candidates

    def _in_one_split(self, copies: list[LabelledCrop]) -> list[LabelledCrop]:
        """Of identical images that the table puts in several splits, those of the first: the others would leak."""
        first = min(copies, key=lambda knee: (*SPLITS, "").index(knee.split))
        leaking = [knee for knee in copies if knee.split not in (first.split, "")]
        why = f"the same image as {self.origins[first.path][1]}, which the table puts in {first.split}"
        self._unmatched += [(self.origins[knee.path][1], why) for knee in leaking]
        return [knee for knee in copies if knee not in leaking]


def _date(row: Row, match: Match) -> str:
    """The table's date, or else the film's if it has just one."""
    return row["date"] or (min(match.visit.dates).isoformat() if len(match.visit.dates) == 1 else "")
