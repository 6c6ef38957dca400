"""``siamgap prepare``: films and a label table to a training dataset, split by patient."""

import logging
import shutil
from collections import Counter, defaultdict
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from monai_siamgap.bundles import Bundle
from monai_siamgap.datasets.layouts import Knee, part_of, require_one_patient_a_name
from monai_siamgap.datasets.matching import Labels
from monai_siamgap.datasets.splits import split_knees
from monai_siamgap.datasets.tables import Row, identity, read_table
from monai_siamgap.devices import choose_device
from monai_siamgap.errors import UserError
from monai_siamgap.files import require_empty, walk, write_csv
from monai_siamgap.findings.finding import Finding
from monai_siamgap.findings.grader import KneeFinder
from monai_siamgap.radiographs.reading import is_image

logger = logging.getLogger(__name__)

_SHOWN = 20


def prepare(films: Path, table: Path, output: Path, project: str | None = None) -> list[tuple[str, str]]:
    """Cut out each labelled knee, and write ``crops/``, ``labels.csv`` and ``unmatched.csv`` into a new folder.

    Args:
        films: a folder of radiographs.
        table: grades by file, by OAI barcode or by patient, with the side where a film has two knees.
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
    rows = read_table(table, ["file", "patient"])
    rows = [row for row in rows if project is None or identity(row["project"]) == identity(project)]
    if not rows:
        raise UserError(f"{table} has no row of reading project {project}")
    preparation = _Preparation(films, Labels(rows))
    try:
        knees = preparation.cut_knees(output / "crops")
        left_out = [(row.where, "no grade") for row in rows if row.grade is None] + preparation.left_out()
        if not knees:
            raise UserError("no knee could be matched: " + "; ".join(map(": ".join, left_out[:1] + left_out[-1:])))
        knees = sorted(split_knees(knees), key=lambda knee: knee.path)
    except BaseException:
        shutil.rmtree(output / "crops", ignore_errors=True)
        raise
    write_csv(output / "unmatched.csv", ["what", "why"], left_out)
    lines = [[f"crops/{it.path.name}", it.grade, it.patient, it.part, *preparation.origins[it.path]] for it in knees]
    write_csv(output / "labels.csv", ["file", "grade", "patient", "split", "side", "source"], lines)

    for what, why in left_out[:_SHOWN]:
        logger.info("Left out: %s: %s", what, why)
    parts = ", ".join(f"{count} {part}" for part, count in Counter(knee.part for knee in knees).most_common())
    logger.info(
        "%d knees (%s) are in %s. %d left out: see unmatched.csv there.", len(knees), parts, output, len(left_out)
    )
    return left_out


class _Preparation:
    """Pairs knees with rows, and remembers what found no partner."""

    def __init__(self, folder: Path, labels: Labels) -> None:
        self.labels = labels
        self.matches = {path: labels.for_film(path, folder) for path in walk(folder) if is_image(path)}
        require_one_patient_a_name({path: patient for path, (rows, patient) in self.matches.items() if rows})
        self.origins: dict[Path, tuple[str, str]] = {}
        self._unmatched = [
            (str(path), "no graded row fits, or several patients' do")
            for path, (rows, _) in self.matches.items()
            if not rows
        ]
        self._used: set[str] = set()

    def cut_knees(self, folder: Path) -> list[Knee]:
        """Save the crop of each knee that has one row, which fits no other knee."""
        folder.mkdir(parents=True)
        paths = [path for path, (rows, _) in self.matches.items() if rows]
        batches = KneeFinder(Bundle(), choose_device()).batches(paths)
        claims: dict[str, list[tuple[Knee, list[Row]]]] = defaultdict(list)
        for reading in tqdm((it for batch in batches for it in batch), "Finding knees", len(paths), disable=None):
            rows, patient = self.matches[reading.path]
            for finding in reading.findings:
                if own := self._rows_of(finding, rows, len(reading.findings)):
                    assert finding.crop is not None and own[0].grade is not None
                    path = folder / f"{len(self.origins) + 1:06d}.png"
                    Image.fromarray(finding.crop[0].numpy()).save(path)
                    self.origins[path] = (finding.side or own[0].side, finding.file)
                    claims[own[0].where].append((Knee(path, own[0].grade, patient, part_of(own[0])), own))
        knees = []
        for where, claimed in claims.items():
            for knee, own in claimed:
                if len(claimed) == 1:
                    knees.append(knee)
                    self._used.update(row.where for row in own)
                else:
                    knee.path.unlink()
                    why = f"{where} fits {len(claimed)} knees; give the table a file column with their paths"
                    self._unmatched.append((self.origins[knee.path][1], why))
        return knees

    def left_out(self) -> list[tuple[str, str]]:
        """Films and knees without a row, then rows without a knee."""
        return self._unmatched + [
            (row.where, "no knee matched") for row in self.labels.rows if row.where not in self._used
        ]

    def _rows_of(self, finding: Finding, rows: list[Row], knees_on_film: int) -> list[Row]:
        """The rows that grade a knee. If there are none, notes why."""
        is_only_choice = knees_on_film == 1 and len({row.side for row in rows}) == 1
        if finding.side:
            own = [row for row in rows if row.side == finding.side or (is_only_choice and not row.side)]
            why = f"no graded row for the {finding.side} knee"
        else:
            # A patient's one graded knee need not be the one on this film.
            own = rows if is_only_choice and (rows[0]["file"] or not rows[0].side) else []
            why = "the side is unknown; end the file's name in _R or _L"
        if len({(row.grade, row["barcode"]) for row in own}) > 1:
            own, why = [], "several visits or grades fit this knee; give the table a file column"
        if finding.reason or not own:
            self._unmatched.append((finding.file, finding.reason or why))
            return []
        return own
