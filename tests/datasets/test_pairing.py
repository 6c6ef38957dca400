"""Which knee gets which row, with a finder that finds what each example says."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from monai_siamgap import UserError
from monai_siamgap.anatomy.findings import FilmResult, Finding
from monai_siamgap.datasets import LabelledDataset, preparation
from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.knees import SideSource
from tests.support import dicom, read_rows, save

EARLY, LATE = {"StudyDate": "20190301"}, {"StudyDate": "20240229"}
UNDATED = {"StudyDate": None}


@pytest.fixture
def prepared(tmp_path, monkeypatch):
    """Prepares films given as ``name: findings`` or ``name: (findings, tags)``, and returns the rows of labels.csv.

    A finding is its side (``?`` for none, lower case if by anatomy), then ``!reason_code`` or ``=name of its image``.
    """
    folder, found = tmp_path / "films", {}

    def finding(path, text):
        side = text[0].strip("?")
        it = Finding(side=side.upper(), side_source=SideSource.ANATOMY if side.islower() else SideSource.TAG)
        if text[1:2] != "!" or text[2:] in ("cut_off", "replaced"):
            it = replace(it, box=Box(0, 0, 8, 8))
        if text[1:2] == "!":
            return it.refused(Refusal(ReasonCode(text[2:]), text[2:]))
        random = np.random.default_rng(zlib.crc32((text[2:] or f"{path.relative_to(folder)}{side}").encode()))
        return replace(it, pixels=torch.from_numpy(random.integers(256, size=(1, 8, 8), dtype=np.uint8)))

    class Finder:
        def __init__(self, *_):
            pass

        def find(self, path):
            return FilmResult(Path(path), path, None, [finding(Path(path), it) for it in found[Path(path)].split()])

        def read(self, path):
            return FilmResult(Path(path), path, None, [Finding()])

    def run(table, films, *columns):
        for name, film in films.items():
            path = folder / name
            if isinstance(film, str):
                found[path] = film
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(b"pixels")
            else:
                found[save(dicom(np.zeros((2, 2), np.uint8), **{"PatientID": "P1"} | film[1]), path)] = film[0]
        (tmp_path / "table.csv").write_text(table.replace(" | ", "\n"))
        try:
            preparation.prepare(folder, tmp_path / "table.csv", tmp_path / "data", columns=columns)
        except UserError as error:
            if not str(error).startswith("no knee could be matched"):
                raise
            return []
        rows = read_rows(tmp_path / "data/labels.csv")
        assert len(list((tmp_path / "data/crops").iterdir())) == len(rows)
        return [row | {"source": Path(row["source"]).relative_to(folder).as_posix()} for row in rows]

    monkeypatch.setattr(preparation, "finder_of", Finder)
    return run


DATED = "id,side,grade,date | P1,R,1,2019-03-01"
TWO_DATES = DATED + " | P1,R,3,29.02.2024"
VISITS = "id,side,grade,visit | P1,R,1,baseline | P1,R,3,12 months"
NUMBERED = "id,side,grade,visit | 1,R,1,1 | 1,R,3,2"
ACCESSIONS = "id,side,grade,Accession No. | P1,R,1,00123456 | P1,R,3,A-77001"
PLAIN = "id,side,grade | P1,R,1"

EXAMPLES = {
    "two dates": (TWO_DATES, {"a": ("R", LATE), "b": ("R", EARLY)}, {"a": 3, "b": 1}),
    "graded visit refused": (DATED, {"a": ("R!cut_off", EARLY), "b": ("R", LATE)}, {}),
    "graded visit missing": (DATED, {"b": ("R", LATE)}, {}),
    "other visit refused": (DATED, {"a": ("R", EARLY), "b": ("?!damaged", LATE)}, {"a": 1}),
    "retaken": (DATED, {"a": ("R!cut_off", EARLY), "b": ("R", EARLY)}, {"b": 1}),
    "retaken, by file": ("file,grade | a,1", {"a": ("R!cut_off", EARLY), "b": ("R", EARLY)}, {"b": 1}),
    "the graded take": ("file,grade | a,1", {"a": ("R", EARLY), "b": ("R", EARLY)}, {"a": 1}),
    "acquisition date": (TWO_DATES, {"a": ("R", UNDATED | {"AcquisitionDate": "20190301"})}, {"a": 1}),
    "content date": (TWO_DATES, {"a": ("R", {"StudyDate": "19000101", "ContentDate": "20190301"})}, {"a": 1}),
    "a later copy": (TWO_DATES, {"a": ("R", EARLY | {"ContentDate": "20240229"})}, {"a": 1}),
    "dates in paths": (
        TWO_DATES,
        {"P1/20190301/a.png": "R", "P1_2024-02-29.png": "R"},
        {"P1/20190301/a.png": 1, "P1_2024-02-29.png": 3},
    ),
    "id within a date": (
        "id,grade,date | 3,1,2019-03-01 | 3,2,2020-03-01",
        {"2019-03-01/3/a.png": "R"},
        {"2019-03-01/3/a.png": 1},
    ),
    "id like a date": ("id,grade,date | 20100101,1,2019-03-01", {"20100101.png": "R"}, {"20100101.png": 1}),
    "only film undated": (DATED, {"P1.png": "R"}, {"P1.png": 1}),
    "undated, two visits": (TWO_DATES, {"P1.png": "R"}, {}),
    "undated, one visit ungraded": (DATED + " | P1,R,,2024-02-29", {"P1.png": "R"}, {}),
    "undated beside the graded": (DATED, {"P1.png": "R", "a": ("R", EARLY)}, {"a": 1}),
    "undated beside the refused": (DATED, {"P1.png": "R", "a": ("R!cut_off", EARLY)}, {}),
    "labels": (VISITS, {"V00/P1.png": "R", "P1_M12.png": "R", "24m/P1.png": "R"}, {"V00/P1.png": 1, "P1_M12.png": 3}),
    "other label": ("id,side,grade,visit | P1,R,1,V00", {"V01/P1.png": "R"}, {}),
    "time point tag": (VISITS, {"a": ("R", {"ClinicalTrialTimePointDescription": "Year 1"})}, {"a": 3}),
    "own labels": ("id,grade,visit | P1,1,before | P1,3,after", {"P1/after/a.png": "R"}, {"P1/after/a.png": 3}),
    "numbers": (NUMBERED, {"1/1/a.png": "R", "visit_2/1_R.png": "R"}, {"1/1/a.png": 1, "visit_2/1_R.png": 3}),
    "years": ("id,grade,year | P1,1,2019", {"a": ("R", EARLY), "b": ("R", LATE)}, {"a": 1}, "visit=year"),
    "month and year": (
        "id,grade,month,year | P1,1,3,2019",
        {"a": ("R", EARLY), "b": ("R", LATE)},
        {"a": 1},
        "visit=year",
    ),
    "other year": ("id,grade,year | P1,1,2019", {"b": ("R", LATE)}, {}, "visit=year"),
    "months of a year": (
        "id,grade,visit | P1,1,March 2019 | P1,3,October 2019",
        {"March 2019/P1.png": "R", "October 2019/P1.png": "R"},
        {"March 2019/P1.png": 1, "October 2019/P1.png": 3},
    ),
    "accessions": (
        ACCESSIONS,
        {"a": ("R", {"AccessionNumber": "123456"}), "P1/A-77001/b.png": "R"},
        {"a": 1, "P1/A-77001/b.png": 3},
    ),
    "other accession": ("id,grade,accession | P1,1,123456", {"a": ("R", {"AccessionNumber": "999"})}, {}),
    "other accession in a path": ("id,grade,accession | P1,1,ACC1001", {"P1/ACC1002/a.png": "R"}, {}),
    "accession alone": ("accession,grade | X1,1 | X2,3", {"a": ("R", {"AccessionNumber": "X2"})}, {"a": 3}),
    "a path outranks a date": ("file,grade,date | v/a,1,2019-03-01", {"v/a": ("R", LATE)}, {"v/a": 1}, "date=date"),
    "a bare name does not": ("file,grade,date | a,1,2019-03-01", {"v/a": ("R", LATE)}, {}),
    "no column, other visit refused": (PLAIN, {"a": ("?!damaged", EARLY), "b": ("R", LATE)}, {}),
    "no column, other visit's lateral": (PLAIN, {"a": ("?!view", EARLY), "b": ("R", LATE)}, {}),
    "no column, other visit's side unknown": (PLAIN, {"a": ("?", EARLY), "b": ("R", LATE)}, {}),
    "no column, years in names": (PLAIN, {"P1_2019.png": "?!no_knee", "P1_2024.png": "R"}, {}),
    "no column, other folder": (PLAIN, {"P1/x/a.png": "?!no_knee", "P1/y/a.png": "R"}, {}),
    "no column, nothing tells": (PLAIN, {"P1/a.png": "R!replaced", "P1/b.png": "R"}, {}),
    "no column, other knee refused": (PLAIN, {"a": ("L!replaced", EARLY), "b": ("R", LATE)}, {"b": 1}),
    "lateral of the study": (PLAIN, {"a": ("R!view", LATE), "b": ("R", LATE)}, {"b": 1}),
    "lateral beside it": (PLAIN, {"P1/a.png": "?!no_knee", "P1/b.png": "R"}, {"P1/b.png": 1}),
    "lateral in its folder": (PLAIN, {"P1/LAT/a.png": "?!too_small", "P1/AP/a.png": "R"}, {"P1/AP/a.png": 1}),
    "the refused knee's row": (PLAIN, {"P1.png": "R!second_knee L"}, {}),
    "no side, two legs": ("file,grade | a.png,1", {"a.png": "R!second_knee L"}, {}),
    "no side, two knees": ("file,grade | a.png,1", {"a.png": "R L"}, {}),
    "no side, two knees of unknown side": ("id,grade | P1,1", {"P1.png": "? ?=other"}, {}),
    "readers disagree": ("file,reader 1,reader 2 | a.png,1,2", {"a.png": "R"}, {}),
    "adjudicated": ("file,reader 1,reader 2,final | a.png,1,2,3", {"a.png": "R"}, {"a.png": 3}),
    "two people of one id": (PLAIN, {"a": ("R", {"PatientSex": "F"}), "b": ("R", {"PatientSex": "M"})}, {}),
    "0042 is not 42": (
        "id,grade | 0042,1 | 42,3",
        {"a": ("R", {"PatientID": "0042"}), "b": ("R", {"PatientID": "42"})},
        {"a": 1, "b": 3},
    ),
    "no side, two films": ("id,grade | P1,1", {"a": ("R!cut_off", LATE), "b": ("L", LATE)}, {}),
    "anatomy picks no row": (PLAIN + " | P1,L,3", {"P1.png": "r"}, {}),
    "anatomy confirms no row": (PLAIN, {"P1.png": "r"}, {}),
    "anatomy vetoes no row": ("file,side,grade | a.png,R,1", {"a.png": "l"}, {"a.png": 1}),
}


@pytest.mark.parametrize("example", EXAMPLES)
def test_a_grade_stays_with_its_visit_and_its_knee(prepared, example):
    table, films, expected, *columns = EXAMPLES[example]
    assert {row["source"]: int(row["grade"]) for row in prepared(table, films, *columns)} == expected


def test_a_date_that_contradicts_the_film_is_refused(prepared):
    table, films = "file,grade,date | a,1,2019-03-01", {"a": ("R", LATE)}
    with pytest.raises(UserError, match=r"2019-03-01.*2024-02-29.*--column date="):
        prepared(table, films)
    assert [row["date"] for row in prepared(table, films, "date=")] == ["2024-02-29"]


def test_a_column_that_holds_no_splits_can_be_switched_off(prepared):
    with pytest.raises(UserError, match="--column split="):
        prepared("id,grade,set | P1,1,pilot", {"P1.png": "R"})
    assert prepared("id,grade,set | P1,1,pilot", {"P1.png": "R"}, "split=")


def test_anonymous_films_are_not_one_patient(prepared):
    films = {f"f{n}": ("R", {"PatientID": "Anonymous"}) for n in range(10)}
    rows = prepared(" | ".join(["file,grade", *(f"{name},2" for name in films)]), films)
    assert len({row["patient"] for row in rows}) == 10
    assert {row["split"] for row in rows} == {"train", "val", "test"}


def test_the_people_of_one_id_stay_in_one_split(prepared, tmp_path):
    films = {f"f{n}": ("R", {"PatientID": f"P{n // 2}", "PatientSex": "FM"[n % 2]}) for n in range(20)}
    rows = prepared(" | ".join(["file,grade", *(f"f{n},{n % 3}" for n in range(20))]), films)
    assert len({row["patient"] for row in rows}) == 20
    assert len({(row["patient"].split("#")[0], row["split"]) for row in rows}) == 10
    assert [knee.split for knee in LabelledDataset(tmp_path / "data").knees] == [row["split"] for row in rows]


def test_two_grades_of_one_visit_conflict(prepared):
    with pytest.raises(UserError, match=r"conflicting grades.*row 2.*row 3"):
        prepared(DATED + " | P1,R,2,1 March 2019", {"a": ("R", EARLY)})


def test_labels_keep_ids_as_the_film_or_else_the_table_spells_them_and_carry_dates_and_visits(prepared):
    table = "id,grade,date,visit | 007,1,1 Mar 2019,BL | Ab-2,2,,"
    rows = prepared(table, {"7_20190301.png": "R", "b": ("L", {"PatientID": "AB-2"})})
    assert [(row["patient"], row["date"], row["visit"]) for row in rows] == [
        ("007", "2019-03-01", "baseline"),
        ("AB-2", "2024-02-29", ""),
    ]


def test_identical_images_of_two_patients_share_a_split(prepared, tmp_path):
    table = " | ".join(["id,grade", *(f"P{n},{n % 2}" for n in range(40))])
    rows = prepared(table, {f"P{n}.png": f"R={n // 2}" for n in range(40)})
    assert len({(int(row["patient"][1:]) // 2, row["split"]) for row in rows}) == 20
    assert {row["split"] for row in rows} == {"train", "val", "test"}
    assert [knee.split for knee in LabelledDataset(tmp_path / "data").knees] == [row["split"] for row in rows]


def test_a_held_out_copy_of_a_training_image_is_left_out(prepared, tmp_path):
    rows = prepared("id,grade,split | A,1,test | B,1,train | C,1,val", {"A.png": "R=x", "B.png": "R=x", "C.png": "R"})
    assert [(row["patient"], row["split"]) for row in rows] == [("B", "train"), ("C", "val")]
    assert "the same image as" in read_rows(tmp_path / "data/unmatched.csv")[0]["why"]
