"""Which knees ``review --sample`` offers, on made-up results."""

import json

import numpy as np
import pytest
from scipy.stats import chisquare

from monai_siamgap.app.session import ReviewSession
from monai_siamgap.labels.draws import draw_sample, knee_id
from tests.app.conftest import rows_of
from tests.study.made_up import MadeUp, knee, refused


@pytest.fixture
def study(tmp_path):
    return MadeUp(tmp_path)


def sample(study, size):
    session = ReviewSession(study.results, "Ann", size)
    return [session.item(row["id"]).film.file.rpartition("/")[2] for row in rows_of(session)]


def test_every_knee_is_as_likely_to_come_first(tmp_path):
    firsts = []
    for cohort in range(2000):
        knees = [[knee_id(f"{cohort} {at}", place)] for at in range(0, 8, 2) for place in (0, 1)]
        (tmp_path / "samples.json").unlink(missing_ok=True)
        firsts.append(knees.index(draw_sample(tmp_path, [], knees + knees[:1] * 5, 1)))
    assert chisquare(np.bincount(firsts, minlength=8)).pvalue > 0.01


def test_each_knee_is_offered_once_at_its_first_visit(study):
    study.add("first.dcm", knee("R", 1), PatientID="1", StudyDate="20200101")
    study.add("later.dcm", knee("R", 2), PatientID="1", StudyDate="20220101")
    for take in "12":
        study.add(f"take{take}.dcm", knee("L", int(take)), PatientID="2")
    for copy in "12":
        (study.films / f"copy{copy}.png").write_text("one film")
        study.add(f"copy{copy}.png", knee("R", 3))
    assert sorted(name[:4] for name in sample(study, 100)) == ["copy", "firs", "take"]


def test_only_its_tags_keep_a_film_without_a_knee_out(study):
    study.add("hand.dcm", refused("no_knee"), PatientID="1", BodyPartExamined="HAND")
    study.add("child.dcm", refused("child"), PatientID="2")
    study.add("mistagged.dcm", knee("R", 0), PatientID="3", BodyPartExamined="HAND")
    study.add("severe.dcm", refused("no_knee"), PatientID="4")
    study.add("empty.png", refused("empty"))
    assert sorted(sample(study, 100)) == ["mistagged.dcm", "severe.dcm"]


def test_a_sample_is_on_record_and_is_topped_up_after_growth(study):
    for number in range(20):
        study.add(f"old{number}.png", knee("R", 0))
    first = sample(study, 10)
    for number in range(60):
        study.add(f"new{number}.png", knee("R", 4))
    second = sample(study, 40)
    assert [name for name in second if name.startswith("old")] == first and len(second) == 40
    draws = json.loads((study.results / "samples.json").read_text())
    assert [(len(it["knees"]), it["drawn"]) for it in draws] == [(20, 10), (60, 30)]
    assert sample(study, 40) == second


def test_a_reader_continues_under_another_letter_case(study):
    study.add("a.png", knee("R", 0))
    study.read("a.png", 3, reader="ANN")
    assert [row["verdict"] for row in rows_of(ReviewSession(study.results, "Ann", 1))] == ["3"]
