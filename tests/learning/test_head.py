import numpy as np
import pytest

from monai_siamgap import UserError
from monai_siamgap.labels.tables import read_labels
from monai_siamgap.learning.head import cross_validate, fit_head
from monai_siamgap.learning.levels import Levels


def test_a_head_gives_a_rare_level_about_as_often_as_the_labels_do():
    random = np.random.default_rng(0)
    features = random.normal(size=(2300, 20))
    labels = np.take([1, 2, 5], np.digitize(features[:, 0] + random.normal(0, 0.8, 2300), (1.2, 2)))
    found = fit_head(features[:300], labels[:300])(features[300:])
    assert np.bincount(found) / 2000 == pytest.approx(np.bincount(labels[:300]) / 300, abs=0.03)
    assert np.corrcoef(found, labels[300:])[0, 1] > 0.4


def test_a_patients_other_knee_teaches_cross_validation_nothing():
    random, patients = np.random.default_rng(0), np.repeat(np.arange(50), 2)
    features, labels = random.normal(size=(50, 200))[patients], random.integers(3, size=50)[patients]
    assert cross_validate(features, labels, np.arange(100))["quadratic_kappa"]["low"] > 0.7
    found = cross_validate(features, labels, patients)
    assert (found["quadratic_kappa"]["low"] < 0, found["patients"]) == (True, 50)


@pytest.mark.parametrize(
    ("table", "options", "expected"),
    [
        ("file,OST medial,ost_lateral,KL|a,2.0,,x|b,0,1: 1,x", {}, [{"medial": 2}, {"medial": 0, "lateral": 1}]),
        ("file,ost|a,None|b,SEVERE|c,NA", {}, [{"": 0}, {"": 3}, {}]),
        ("file,ost|a,yes|b,No", {}, [{"": 1}, {"": 0}]),
        ("file,ost|a,gross|b,klein", {"order": ["Klein", "Gross"]}, [{"": 1}, {"": 0}]),
        ("file,A,B|a,1,2", {"columns": ["medial=A", "ost_lateral=B"]}, [{"medial": 1, "lateral": 2}]),
        ("file,ost,ost_medial|a,1,2", {"columns": ["finding="]}, [{"medial": 2}]),
        ("file,ost|a,small|b,large", {}, "row 3: 'large' is no level whose place is known"),
        ("file,ost|a,0|b,1|c,1?", {}, "row 4: '1[?]' is no level"),
        ("file,ost|a,0.5", {}, "--levels"),
        ("file,ost|" + "|".join(f"{it},{it}" for it in range(11)), {}, "11 levels"),
        ("file,KL|a,1", {}, "lacks a column ost, ost_medial or ost_lateral.*--column medial=HEADER"),
        ("file,KL|a,1", {"columns": ["grade=KL"]}, "the roles are medial, lateral, finding"),
    ],
)
def test_levels_are_read_as_people_write_them(tmp_path, table, options, expected):
    def read():
        rows = read_labels(tmp_path / "labels.csv", columns=options.get("columns", ()), finding="ost").rows
        return [Levels(rows, options.get("order", ())).of_knee(row.verdicts) for row in rows]

    (tmp_path / "labels.csv").write_text(table.replace("|", "\n"))
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            read()
    else:
        assert read() == expected


def test_several_readers_count_as_for_a_grade(tmp_path):
    (tmp_path / "labels.csv").write_text("file,reader,ost_medial,ost_lateral\na,Ann,1,0\na,Bob,2,0\na,consensus,2,\n")
    rows = read_labels(tmp_path / "labels.csv", finding="ost").rows
    ann, bob, agreed = (dict(row.verdicts) for row in rows)
    assert Levels(rows).of_knee(ann | bob) == {"medial": None, "lateral": 0}
    assert Levels(rows).of_knee(ann | bob | agreed) == {"medial": 2, "lateral": 0}
