"""``knees.csv``: one row for each patient, side and visit."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from monai_siamgap.errors import ReasonCode
from monai_siamgap.files import write_csv
from monai_siamgap.grades import KL_GRADES
from monai_siamgap.labels.readers import verdict_that_counts
from monai_siamgap.measurements.joint_space import JSW_COLUMNS
from monai_siamgap.radiographs.film_tags import TIME_TAGS
from monai_siamgap.study.loading import Study
from monai_siamgap.study.observations import Observation
from monai_siamgap.study.origins import OWN_PATIENT
from monai_siamgap.study.timeline import order_visits
from monai_siamgap.study.widths import WIDTH_COLUMNS, add_width_changes, width_cells

BY_GRADE = [f"p_kl{grade}" for grade in KL_GRADES]
COLUMNS = (
    *("patient", "side", "date", "visit", "status", "grade", "p_oa", "grade_change", "incident_oa"),
    *("grade_source", "model_grade", "model_grade_change", "reader_grade", "readers", "sampled", "discordant"),
    *BY_GRADE,
    *("visit_label", "films", "reason_code", "patient_source", "side_source", "file"),
    *WIDTH_COLUMNS,
)
_GRADES = ["grade", "model_grade", "reader_grade", "random_grade"]
_NO_RADIOGRAPH = {ReasonCode.ARCHIVE, ReasonCode.UNSUPPORTED}
_NOT_FOUND = {ReasonCode.NO_KNEE, ReasonCode.SECOND_KNEE}


def knee_table(study: Study) -> tuple[pd.DataFrame, dict[str, int]]:
    """The table, and how many rows of the results it leaves out as ``not_knees`` and as ``retakes``.

    Beyond ``COLUMNS`` it has the ``observation`` that counts, whether that ``is_graded`` by the model alone, the
    readers' ``verdicts``, the ``random_grade`` of a sampled knee, and a number for the patient: the ``cluster``.
    """
    kept = _knees(study.observations)
    films: dict[tuple[object, ...], list[Observation]] = defaultdict(list)
    for knee in kept:
        films[knee.film.patient, knee.visit, knee.side or knee].append(knee)
    places = order_visits(kept)
    rows = []
    for of_knee in films.values():
        knee = _film_that_counts(study, of_knee)
        place = places[knee.film.patient, knee.visit]
        rows.append(_row(knee, of_knee) | {"visit": place.number, "is_ordered": place.is_known})
    if not rows:
        rows = [_row(study.observations[0], []) | {"visit": 1, "is_ordered": True}]
    table = pd.DataFrame(rows)[: len(films)].astype(dict.fromkeys(_GRADES, "Int64"))
    table = table.astype(dict.fromkeys(["p_oa", *BY_GRADE, *JSW_COLUMNS], float))
    table = table.astype(dict.fromkeys(["date", "visit_label", "spacing_source"], object))
    table = table.sort_values(["patient", "side", "visit"], ignore_index=True, kind="stable")
    table["cluster"] = pd.factorize(table["cluster"])[0]
    table["discordant"] = ((table.model_grade - table.reader_grade).abs() >= 2).astype("Int64")
    _add_changes(table)
    return table, {"not_knees": len(study.observations) - len(kept), "retakes": len(kept) - len(films)}


def write_knees(table: pd.DataFrame, path: Path) -> None:
    """With empty cells for what is not known."""
    cells = table[list(COLUMNS)].astype(object)
    write_csv(path, COLUMNS, cells.where(cells.notna(), None).to_numpy().tolist())


def _knees(observations: list[Observation]) -> list[Observation]:
    """Without other views and other kinds of file.

    A film without a knee is another view if a film of that visit shows the knee, or, lacking a side, if there is any.
    """
    shown = {(it.film.patient, it.visit, it.side) for it in observations if it.is_knee}

    def is_other(it: Observation) -> bool:
        code, is_shown = it.row["reason_code"], (it.film.patient, it.visit, it.side) in shown
        return it.is_ruled_out or code in _NO_RADIOGRAPH or (code == ReasonCode.NO_KNEE and is_shown)

    films = [it for it in observations if it.is_knee or not is_other(it)]
    certain = {it for it in films if it.is_knee or it.side or len(it.film.entry["rows"]) > 1}
    seen, kept = Counter((it.film.patient, it.visit) for it in certain), []
    for it in films:
        if it in certain or not seen[it.film.patient, it.visit]:
            seen[it.film.patient, it.visit] += 1
            kept.append(it)
    return kept


def _film_that_counts(study: Study, films: list[Observation]) -> Observation:
    """The last one taken, of those that the model graded and no reader rejected. Grades play no part."""

    def use(it: Observation) -> tuple[bool, ...]:
        is_rejected = verdict_that_counts(it.verdicts) == "unreadable"
        return not is_rejected, it.is_graded, it.is_drawn, it.row["reason_code"] == ReasonCode.REPLACED, bool(it.box)

    def taken(it: Observation) -> tuple[str, str]:
        tags = study.tags_of(it.film)
        return it.film.date, next((tags[name].replace(":", "") for name in TIME_TAGS if tags.get(name)), "")

    if len(films) == 1:
        return films[0]
    best = max(map(use, films))
    return max(reversed([it for it in films if use(it) == best]), key=taken)


def _row(knee: Observation, films: list[Observation]) -> dict[str, Any]:
    film, row = knee.film, knee.row
    # A reading of a retake is of the same knee, but an unreadable retake says nothing of the film that counts.
    others = {name: it for other in films for name, it in other.verdicts.items() if it != "unreadable"}
    verdicts = others | knee.verdicts
    verdict, random = verdict_that_counts(verdicts), verdict_that_counts(knee.random)
    reader_grade = int(verdict) if verdict.isdigit() else None
    grade = reader_grade if verdict else row["grade"]
    is_rejected = bool(verdict) and grade is None
    return {
        "patient": film.patient,
        "side": knee.side,
        "date": film.date,
        "status": "graded" if grade is not None else verdict or _refusal(row["reason_code"]),
        "grade": grade,
        **{name: None if is_rejected else row[name] for name in ("p_oa", *BY_GRADE)},
        "grade_source": "" if grade is None else "reader" if verdict else "model",
        "model_grade": row["grade"],
        "reader_grade": reader_grade,
        "readers": len(verdicts),
        "sampled": int(bool(knee.random)),
        "visit_label": "" if knee.visit == film.date else knee.visit,
        "films": len({it.film for it in films}),
        "reason_code": row["reason_code"],
        "patient_source": film.patient_source,
        "side_source": knee.side_source,
        "file": film.entry["rows"][0]["file"],
        **{name: None if is_rejected else cell for name, cell in width_cells(knee).items()},
        "observation": knee,
        "is_graded": knee.is_graded and not is_rejected,
        "verdicts": verdicts,
        "random_grade": int(random) if random.isdigit() and not is_rejected else None,
        # Copies of one file that tell no patient are still no more than one patient's evidence.
        "cluster": (film.patient_source == OWN_PATIENT and film.entry["digest"]) or film.patient,
    }


def _refusal(code: str) -> str:
    return "replaced" if code == ReasonCode.REPLACED else "not_found" if code in _NOT_FOUND else "refused"


def _add_changes(table: pd.DataFrame) -> None:
    """A knee's baseline is its first visit with a grade. A knee of unknown side cannot be followed."""
    is_followed = table.is_ordered & ((table.side != "") | (table.groupby("patient").visit.transform("max") == 1))
    # Two knees of unknown side at a patient's only visit are each their own baseline.
    knee = [table.patient, table.side, np.where(table.side == "", table.index, -1)]
    for name in ("model_grade", "grade"):
        grades = table[name].where(is_followed & table.grade.notna())
        table[f"{name}_change"] = grades - grades.groupby(knee).transform("first")
    is_later = grades.notna() & (grades.notna().groupby(knee).cumsum() > 1)
    at_risk = is_later & (grades - table.grade_change < 2).fillna(False)
    table["incident_oa"] = (grades >= 2).astype("Int64").where(at_risk)
    table["knee"] = table.groupby(knee).ngroup()
    first_source = table.grade_source.where(grades.notna()).groupby(knee).transform("first")
    table["mixes_sources"] = is_later & (table.grade_source != first_source)
    add_width_changes(table, is_followed)
