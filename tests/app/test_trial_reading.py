"""``--adjudicate`` and ``--pairs``, on made-up results."""

import json

import pytest

from monai_siamgap import UserError
from monai_siamgap.app.session import ReviewSession
from monai_siamgap.labels.readings import read_readings
from monai_siamgap.study.sampling import random_sample
from tests.app.conftest import rows_of
from tests.study.made_up import MadeUp, knee


@pytest.fixture
def study(tmp_path):
    return MadeUp(tmp_path)


def test_disagreements_are_queued_and_the_adjudicator_reaches_the_sample(study):
    for name, grades in {"agreed": "11", "median": "112", "split": "13", "unread": ""}.items():
        study.add(f"{name}.png", knee("R", 0))
        for reader, grade in zip(("Ann", "Bo", "Cy"), grades, strict=False):
            study.read(f"{name}.png", grade, reader=reader)
    session = ReviewSession(study.results, "Di", adjudicate=True)
    split, median = rows_of(session)
    assert (split["readers"], len(median["readers"])) == ([["Ann", "1"], ["Bo", "3"]], 3) and "grade" not in split
    session.read(split["id"], "2")
    assert read_readings(study.results)[-1].reader == "consensus" and session.progress() == (1, 2)
    sampled = random_sample(whole := study.study(), study.visits()).knees
    assert whole.draws and {"Ann": "1", "Bo": "3", "consensus": "2"} in [it.verdicts for it in sampled.values()]
    assert [row["verdict"] for row in rows_of(ReviewSession(study.results, "Ed", adjudicate=True))] == ["2", ""]


def test_a_tables_readers_are_adjudicated_unless_it_has_their_consensus(study):
    for name in "ab":
        study.add(f"{name}.png", knee("R", 0))
    with pytest.raises(UserError, match="no knee on which readers disagree"):
        ReviewSession(study.results, "Di", adjudicate=True)
    table = study.labels("file,one,two,consensus\na.png,1,2,\nb.png,0,3,2\n")
    session = ReviewSession(study.results, "Di", adjudicate=True, labels=table, columns=["grade=one", "grade=two"])
    assert [[grade for _, grade in row["readers"]] for row in rows_of(session)] == [["1", "2"]]


def test_pairs_tell_nothing_of_their_order(study):
    for patient in range(30):
        for year in (2011, 2013):
            study.add(f"p{patient}_{year}.dcm", knee("R", 1), PatientID=f"P{patient}", StudyDate=f"{year}0101")
    study.add("single.dcm", knee("R", 1))
    rows = rows_of(session := ReviewSession(study.results, "Ann", pairs=True))
    told = {"id", "file", "side", "blind", "is_crop", "is_knee", "group", "letter", "queued", "verdict"}
    assert len(rows) == 60 and all(row.keys() == told for row in rows) and ".dcm" not in json.dumps(rows)
    films = [session.item(row["id"]).film for row in rows]
    assert [it.patient for it in films[::2]] == [it.patient for it in films[1::2]]
    assert {it.date for it in films[::2]} == {"2011-01-01", "2013-01-01"}
    assert rows == rows_of(ReviewSession(study.results, "Bo", pairs=True))
    session.read(rows[0]["id"], "3")
    assert [(it.film, it.verdict, it.sampled) for it in read_readings(study.results)] == [(films[0].digest, "3", "0")]
    with pytest.raises(UserError, match="not shown"):
        session.reveal(rows[0]["id"])
    study.read("p0_2011.dcm", 1, reader="Bo")
    assert len(other := ReviewSession(study.results, "Bo", pairs=True)) == 58 and "order" in other.notes[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pairs": True}, "no knee has two visits"),
        ({"pairs": True, "adjudicate": True}, "give one of them"),
        ({"sample": 3, "pairs": True}, "give one of them"),
        ({"columns": ["grade=KL"]}, "only with --adjudicate or --pairs"),
    ],
)
def test_what_cannot_be_read_is_refused(study, options, words):
    study.add("a.png", knee("R", 0))
    with pytest.raises(UserError, match=words):
        ReviewSession(study.results, "Ann", **options)
    assert not (study.results / "samples.json").exists()
