from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_siamgap import UserError
from monai_siamgap.datasets import LabelledDataset
from monai_siamgap.datasets.splits import split_knees
from monai_siamgap.labels.layouts import LabelledCrop
from tests.datasets.test_labelled import lay_out

SPLITS = ("train", "val", "test")
PATIENTS = st.lists(st.lists(st.sampled_from([0, 0, 0, 0, 1, 1, 2, 2, 3, 4]), min_size=1, max_size=2), min_size=1)


def knees_of(patients):
    return [
        LabelledCrop(Path(f"{n}-{i}"), grade, str(n))
        for n, grades in enumerate(patients)
        for i, grade in enumerate(grades)
    ]


def cover(knees):
    return [len({knee.grade for knee in knees if knee.split == split}) for split in SPLITS]


@pytest.fixture
def uneven(tmp_path):
    """Dealt without spreading, validation has no KL-4 knee, and neither has one of three folds."""
    patients = [(0, 0)] * 12 + [(0, 4), (4, 4), (0, 4)]
    for n, grades in enumerate(patients):
        for side, grade in zip("LR", grades, strict=True):
            (lay_out(tmp_path / "data", name := f"{grade}/p{n}_{side}.png") / name).write_text(name)
    return tmp_path / "data"


def begin(run, dataset):
    dataset.save_split(run)
    (run / "run.json").write_text("{}")


@pytest.mark.parametrize("rare", [1, 2, 3, 4])
def test_a_rare_grade_reaches_training_then_validation_then_test(rare):
    knees = split_knees(knees_of([[0, 0]] * 40 + [[0, 4]] * rare))
    assert {knee.split for knee in knees if knee.grade == 4} == set(SPLITS[:rare])


@given(PATIENTS, st.randoms())
def test_spreading_keeps_patients_whole_and_changes_a_split_only_for_the_better(patients, random):
    knees = knees_of(patients)
    plain, spread = split_knees(knees, spread=False), split_knees(knees)
    assert spread == plain or cover(spread) > cover(plain)
    assert len({(knee.patient, knee.split) for knee in spread}) == len(patients)
    random.shuffle(knees)
    assert set(split_knees(knees)) == set(spread)


def test_a_datasets_own_splits_are_not_spread():
    knees = [LabelledCrop(Path(str(n)), n // 3, str(n), split) for n, split in enumerate([*SPLITS, *["train"] * 3])]
    assert split_knees(knees) == knees


def test_a_run_keeps_a_split_that_was_not_spread(uneven, tmp_path):
    begin(tmp_path / "run", old := LabelledDataset(uneven, "0,4", spread=False))
    assert (old.absent_grades("val"), LabelledDataset(uneven, "0,4").absent_grades("val")) == ([4], [])
    assert LabelledDataset(uneven, earlier_run=tmp_path / "run").knees == old.knees


def test_each_fold_gets_a_rare_grade(uneven):
    for spread, lacking in ((False, [4]), (True, [])):
        folds = [LabelledDataset(uneven, "0,4", folds=3, fold=fold, spread=spread) for fold in (1, 2, 3)]
        assert [grade for fold in folds for grade in fold.absent_grades("val")] == lacking


@pytest.mark.parametrize("spread", [False, True])
def test_a_cross_validation_ends_with_the_folds_that_it_began_with(uneven, tmp_path, spread):
    for first in (1, 2, 3):
        begin(tmp_path / f"{first}/begun", LabelledDataset(uneven, folds=3, fold=first, spread=spread))
        folds = [LabelledDataset(uneven, earlier_run=tmp_path / f"{first}/new", folds=3, fold=it) for it in (1, 2, 3)]
        assert folds[first - 1].knees == LabelledDataset(uneven, folds=3, fold=first, spread=spread).knees
        assert Counter(it["file"] for fold in folds for it in fold.records("val")) == Counter(
            it["file"] for it in folds[0].records("all")
        )


def test_training_may_lack_only_a_grade_that_the_network_knows(uneven):
    LabelledDataset(uneven).require_trainable(known=[1, 2, 3])
    with pytest.raises(UserError, match="no KL-3 knee in its train split"):
        LabelledDataset(uneven).require_trainable(known=[0, 1, 2])
    with pytest.raises(UserError, match="two or more"):
        LabelledDataset(uneven, "0,2").require_trainable(known=[0, 2])
