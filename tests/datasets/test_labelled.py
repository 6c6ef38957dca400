import shutil
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_siamgap import UserError
from monai_siamgap.datasets import LabelledDataset
from monai_siamgap.datasets.splits import split_knees
from monai_siamgap.grades import choose_grades, parse_grade
from monai_siamgap.labels.layouts import LabelledCrop
from monai_siamgap.records.ids import patient_of
from tests.support import read_rows


def lay_out(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"pixels")
    return folder


def splits(dataset):
    return {knee.path.name: knee.split for knee in dataset.knees}


@pytest.mark.parametrize("inside", ["", "ClsKLData/kneeKL224/"])
def test_given_parts_stand_and_auto_test_and_strays_are_left_out(tmp_path, inside):
    names = ["train/0/9000001L.png", "val/2/9000002R.png", "test/2/9000003L.png", "auto_test/2/9000003_1.png"]
    strays = [".DS_Store", "train/0/Thumbs.db", "train/0/._9000001L.png", "__MACOSX/train/0/x.png", "train/notes.txt"]
    dataset = LabelledDataset(lay_out(tmp_path, *(inside + name for name in names + strays)), "0,2")
    assert splits(dataset) == {"9000001L.png": "train", "9000002R.png": "val", "9000003L.png": "test"}
    assert [record["label"] for record in dataset.records("val")] == [1]
    assert dataset.held_out(None) == "test"


def test_a_missing_validation_part_comes_from_training(tmp_path):
    dataset = LabelledDataset(lay_out(tmp_path, *(f"train/0/p{n}.png" for n in range(16)), "test/0/t.png"))
    assert Counter(splits(dataset).values()) == {"train": 14, "val": 2, "test": 1}


def test_a_label_table_names_files_in_any_usual_way(tmp_path):
    lay_out(tmp_path, "images/a.png", "images/007.png", "images/c.png")
    table = "Image;KL grade;Patient ID;Split\nimages\\a.png;0;01;Training\n7;KL-2;1;train\nC.PNG;4.0;2;validation\n"
    (tmp_path / "grades.csv").write_text(table)
    found = [(knee.path.name, knee.grade, knee.patient, knee.split) for knee in LabelledDataset(tmp_path).knees]
    assert found == [("007.png", 2, "1", "train"), ("a.png", 0, "01", "train"), ("c.png", 4, "2", "val")]


@pytest.mark.parametrize(
    ("names", "table", "message"),
    [
        (["train/0/9000001L.png", "val/0/9000001R.png"], "", "both train and val.*9000001R.png"),
        (["train/0/a.png", "train/5/b.png"], "", "b.png has an unknown grade"),
        (["0/a.png", "loose.png"], "", "loose.png has an unknown grade"),
        (["train/0/a.png", "holdout/0/b.png"], "", "b.png is in no train, val or test folder"),
        (["a.png"], "", "no grade folders"),
        (["a.png"], "file,grade\na.png,7", "row 2: unknown grade '7'"),
        (["a.png"], "file,grade\nb.png,1", "row 2: no images .* 'b.png'"),
        (["7L.png", "7R.png"], "id,file,grade\n1,7L.png,0\n2,7R.png,0", "only numbers the rows"),
        (["x/a.png", "y/a.png"], "file,grade\na.png,1", "row 2: 2 images"),
        (["a.png"], "file,grade\na.png,1\na.png,2", "row 3: a.png is listed twice"),
        (["train/0/a.png", "val/2/b.png", "val/0/c.png"], "", "no KL-2 knee in its train split"),
        (["train/0/a.png", "train/2/b.png", "val/1/c.png"], "", "no knee of grades .* in its val split"),
    ],
)
def test_a_faulty_dataset_is_refused_by_name(tmp_path, names, table, message):
    if table:
        (tmp_path / "labels.csv").write_text(table)
    with pytest.raises(UserError, match=message):
        LabelledDataset(lay_out(tmp_path, *names), [0, 2]).require_trainable()


@given(st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=2), min_size=60, max_size=300), st.randoms())
def test_a_made_split_keeps_patients_whole_and_grades_at_seven_one_two(patients, random):
    knees = [
        LabelledCrop(Path(f"{n}-{i}"), grade, str(n))
        for n, grades in enumerate(patients)
        for i, grade in enumerate(grades)
    ]
    split = split_knees(knees)
    assert len({(knee.patient, knee.split) for knee in split}) == len(patients)
    for grade, total in Counter(knee.grade for knee in knees).items():
        counts = Counter(knee.split for knee in split if knee.grade == grade)
        for name, share in {"train": 0.7, "val": 0.1, "test": 0.2}.items():
            assert abs(counts[name] - share * total) <= 4
    random.shuffle(knees)
    assert set(split_knees(knees)) == set(split)


def test_a_saved_split_holds_when_the_dataset_changes(tmp_path):
    dataset = lay_out(tmp_path / "data", *(f"{n % 2}/p{n}.png" for n in range(40)))
    (before := LabelledDataset(dataset)).save_split(tmp_path)
    shutil.rmtree(dataset / "1")
    lay_out(dataset, *(f"0/q{n}.png" for n in range(40)))
    kept = [name for name in splits(before) if (dataset / "0" / name).exists()]
    assert any(splits(LabelledDataset(dataset))[name] != splits(before)[name] for name in kept)
    assert all(splits(LabelledDataset(dataset, earlier_run=tmp_path))[name] == splits(before)[name] for name in kept)


def test_ids_stay_as_typed_and_the_split_is_that_of_release_0_1(tmp_path):
    typed = [spelling for n in range(10) for spelling in (f"00{n}", f"AB{n}")] + ["1.0", "ab1"]
    lay_out(tmp_path / "data", *(f"image{n}.png" for n in range(len(typed))))
    lines = [f"image{n}.png,{n % 2},{patient},01/02/2024" for n, patient in enumerate(typed)]
    (tmp_path / "data/labels.csv").write_text("\n".join(["file,grade,patient,date", *lines]))
    LabelledDataset(tmp_path / "data").save_split(tmp_path)
    split = {row["patient"]: row["split"] for row in read_rows(tmp_path / "split.csv")}
    assert split.keys() == set(typed)
    assert {patient: split for patient, split in split.items() if split != "train"} == {
        "003": "val",
        "AB6": "val",
        "007": "test",
        "AB7": "test",
        "008": "test",
        "AB9": "test",
    }


@given(st.lists(st.tuples(st.integers(0, 39), st.integers(0, 39)), max_size=20))
def test_knees_that_belong_together_share_a_split_with_their_patients(links):
    knees = [LabelledCrop(Path(str(n)), n % 5, f"P{n // 2}") for n in range(40)]
    split = split_knees(knees, together=[[knees[one], knees[other]] for one, other in links])
    assert all(split[one].split == split[other].split for one, other in links)
    assert len({(knee.patient, knee.split) for knee in split}) == 20


def test_patients_and_grades_are_read_from_names():
    names = ["9001695L.png", "9001695_2.png", "ab12_left.nii.gz", "AB12-R.png", "knee_1.png", "Smith_L.png"]
    assert [patient_of(Path(name)) for name in names] == ["9001695", "9001695", "ab12", "AB12", "knee_1", "Smith"]
    assert {parse_grade(text) for text in ("2", "KL2", "kl-2", "Grade 2", "2Mild", "2.0", "2,0", "2: 2")} == {2}
    assert {parse_grade(text) for text in ("5", "2.5", "12", "-1", "2-3", "2 or 3", "")} == {None}
    assert choose_grades((2, 0)) == choose_grades("0,2") == choose_grades("[0, 2]") == [0, 2]
