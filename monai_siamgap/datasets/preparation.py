"""``siamgap prepare``: films and a label table to a training dataset, split by patient."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from monai_siamgap.anatomy.finder import finder_of
from monai_siamgap.bundles import Bundle
from monai_siamgap.compute.devices import choose_device
from monai_siamgap.compute.parallel import in_order
from monai_siamgap.datasets.writing import DatasetWriter, LeftOut
from monai_siamgap.errors import UserError
from monai_siamgap.files import walk
from monai_siamgap.labels.layouts import LabelledCrop, require_one_patient_a_name, split_of
from monai_siamgap.labels.matching import Labels, Match
from monai_siamgap.labels.pairing import MatchedKnee, pair
from monai_siamgap.labels.tables import Row, read_labels
from monai_siamgap.radiographs.film_tags import FilmTags
from monai_siamgap.radiographs.reading import is_image
from monai_siamgap.records.films import FilmRecord


def prepare(films: Path, table: Path, output: Path, project: str | None = None) -> LeftOut:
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
    writer = DatasetWriter(output)
    if not films.is_dir():
        raise UserError(f"{films} is not a folder")
    rows = read_labels(table, project)
    labels = Labels(rows)
    matches = {path: labels.for_film(path, films, FilmTags.read(path)) for path in walk(films) if is_image(path)}
    left_out = [(row.where, "no grade") for row in rows if row.grade is None]
    left_out += [(str(path), match.why) for path, match in matches.items() if not match.named]
    matches = {path: match for path, match in matches.items() if match.named}
    require_one_patient_a_name({path: match.patient for path, match in matches.items() if match.rows})
    with writer:
        pairs, unpaired = pair(list(_knees_on(matches, writer)))
        used = {row.where for _, own in pairs for row in own}
        left_out += unpaired + [(row.where, "no knee matched") for row in labels.rows if row.where not in used]
        if not pairs:
            raise UserError("no knee could be matched: " + "; ".join(map(": ".join, left_out[:1] + left_out[-1:])))
        return writer.finish([_labelled(knee, own[0]) for knee, own in pairs], left_out)


def _knees_on(matches: dict[Path, Match], writer: DatasetWriter) -> Iterator[MatchedKnee]:
    """Every knee on the films that the table names. Those that a row fits have their crops saved."""
    results = in_order(finder_of(Bundle(), choose_device()).find, matches)
    for result in tqdm(results, "Finding knees", len(matches), disable=None):
        film = FilmRecord(file=result.file, knees=tuple(knee.record for knee in result.findings))
        for record, finding in zip(film.knees, result.findings, strict=True):
            knee = MatchedKnee(film, record, matches[result.path])
            is_wanted = knee.own_rows()[0]
            yield replace(knee, crop=writer.save(finding.pixels)) if is_wanted and finding.pixels is not None else knee


def _labelled(knee: MatchedKnee, row: Row) -> LabelledCrop:
    assert knee.crop is not None and row.grade is not None
    patient, side = row["patient"] or knee.match.patient, knee.side or row.side
    origin = knee.film.file, _date(row, knee.match), row["visit"]
    return LabelledCrop(knee.crop, row.grade, patient, split_of(row), side, *origin)


def _date(row: Row, match: Match) -> str:
    """The table's date, or else the film's if it has just one."""
    return row["date"] or (min(match.visit.dates).isoformat() if len(match.visit.dates) == 1 else "")
