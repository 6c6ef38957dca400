import shutil

import numpy as np
import pytest
from PIL import Image

from monai_siamgap import UserError
from monai_siamgap.cli import main
from monai_siamgap.datasets import LabelledDataset
from monai_siamgap.datasets.preparation import prepare
from monai_siamgap.transforms import StandardizeCrop
from tests.study.made_up import MadeUp, knee
from tests.support import dicom, grey, read_rows, save, two_knees

OAI = """ID|SIDE|READPRJ|V00BARCDBU|V00XRKL
9000001|1|15|016600839603|2
9000001|2|15|016600839603|0
9000001|2|37|016600839603|1
9000002|1|15|016600111111|3
9000002|2|15|016600111111|
"""


def test_oai_films_and_table_become_a_dataset(whole_film, tmp_path):
    film = dicom(two_knees(whole_film), PatientID="9000001")
    save(film, tmp_path / "films/0.C.2/9000001/20050101/00839603/001")
    film.StudyDate = "20250301"  # a later visit
    save(film, tmp_path / "films/1.C.2/9000001/20060101/01234567/001")
    (table := tmp_path / "kxr_sq_bu00.txt").write_text(OAI)
    with pytest.raises(UserError, match=r"conflicting grades.*row 3.*row 4.*--project"):
        prepare(tmp_path / "films", table, tmp_path / "data")
    assert not (tmp_path / "data").exists()

    arguments = ["prepare", tmp_path / "films", "--labels", table, "--output", tmp_path / "data", "--project", "15"]
    assert main(list(map(str, arguments))) == 3
    rows = read_rows(tmp_path / "data/labels.csv")
    assert [(row["patient"], row["side"], row["grade"]) for row in rows] == [
        ("9000001", "R", "2"),
        ("9000001", "L", "0"),
    ]
    left_out = [(row["what"][-12:], row["why"]) for row in read_rows(tmp_path / "data/unmatched.csv")]
    assert left_out == [
        ("0.txt, row 6", "no grade"),
        ("0.txt, row 5", "no film has its file, or its patient at its date or visit; or several files have its name"),
        ("01234567/001", "no graded row fits this film"),
    ]


def test_a_plain_table_makes_a_dataset_that_trains_on_the_same_pixels(crops, tmp_path):
    (tmp_path / "films").mkdir()
    lines = ["Study of 2024;;", "Patient ID;Side;KL"]
    for number, crop in enumerate(crops):
        shutil.copy(crop, tmp_path / f"films/{number // 2:04d}_{'RL'[number % 2]}.webp")
        lines.append(f"{number // 2};{['Right', '2'][number % 2]};{crop.parent.name}")
    (tmp_path / "table.csv").write_text("\n".join(lines), "utf-8-sig")
    assert prepare(tmp_path / "films", tmp_path / "table.csv", tmp_path / "data") == []
    knees = LabelledDataset(tmp_path / "data").knees
    assert [knee.grade for knee in knees] == [int(crop.parent.name) for crop in crops]
    assert len({(knee.patient, knee.split) for knee in knees}) == 5
    assert np.abs(StandardizeCrop()(grey(knees[0].path)).int() - StandardizeCrop()(grey(crops[1]))).float().mean() < 1
    with pytest.raises(UserError, match="not an empty folder"):
        prepare(tmp_path / "films", tmp_path / "table.csv", tmp_path / "data")


def test_no_knee_gets_a_grade_by_a_guess(crops, whole_film, tmp_path):
    (films := tmp_path / "films").mkdir()
    for name, crop in zip(("1_R", "2", "3_R", "3_right_again", "4_L"), crops, strict=False):
        shutil.copy(crop, films / f"{name}.webp")
    Image.fromarray(two_knees(whole_film)).save(films / "5.png")
    (tmp_path / "table.csv").write_text("id,side,grade\n1,R,0\n2,R,1\n3,R,2\n4,R,3\n5,,4\n")
    left_out = prepare(films, tmp_path / "table.csv", tmp_path / "data")
    assert [row["patient"] for row in read_rows(tmp_path / "data/labels.csv")] == ["1"]
    whys = " ".join(why for _, why in left_out)
    for words in (
        "not say which side",
        "fits several films",
        "no side, and fits two knees",
        "no graded row fits the L",
    ):
        assert words in whys


def test_column_options_reach_the_table(crops, tmp_path):
    (films := tmp_path / "films").mkdir()
    shutil.copy(crops[1], films / "7_R.webp")
    (tmp_path / "table.csv").write_text("Fall;KL re\n7;3\n")
    arguments = list(map(str, ["prepare", films, "--labels", tmp_path / "table.csv", "--output", tmp_path / "data"]))
    assert main(arguments) == 1
    assert main([*arguments, "--column", "patient=Fall", "--column", "grade_right=KL re"]) == 0
    assert [(it["patient"], it["side"], it["grade"]) for it in read_rows(tmp_path / "data/labels.csv")] == [
        ("7", "R", "3")
    ]


def test_readings_give_no_label_to_an_unresolved_knee(crops, tmp_path):
    site = MadeUp(tmp_path)
    for number, said in enumerate([{"Ann": 1, "Bob": 2}, {"Ann": 1, "Bob": 2, "final": 3}, {"Ann": 0}, {}]):
        name = f"{number}.dcm"
        save(dicom(grey(crops[number]), PatientID=f"P{number}"), site.films / name)
        site.add(name, knee("R", 4))
        for reader, grade in said.items():
            site.read(name, grade, reader=reader)
    arguments = list(map(str, ["prepare", site.films, "--labels", site.results, "--output", tmp_path / "data"]))
    assert main([*arguments, "--column", "grade=KL"]) == 1
    assert main(arguments) == 3
    rows = read_rows(tmp_path / "data/labels.csv")
    assert [(row["patient"], row["grade"]) for row in rows] == [("P1", "3"), ("P2", "0")]
    (left_out,) = read_rows(tmp_path / "data/unmatched.csv")
    assert left_out["what"].endswith("0.dcm") and "readers disagree" in left_out["why"]
