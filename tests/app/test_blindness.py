"""What a reader was shown, and what therefore cannot be read blind. The results are made up."""

import json
import subprocess
import sys

import pytest

from monai_siamgap import UserError
from monai_siamgap.app.session import ReviewSession
from monai_siamgap.labels.readings import read_readings
from monai_siamgap.labels.shown import read_shown
from monai_siamgap.results import ResultsFolder
from tests.app.conftest import rows_of
from tests.study.made_up import MadeUp, knee


@pytest.fixture
def study(tmp_path):
    made = MadeUp(tmp_path)
    for number in range(4):
        made.add(f"old{number}.png", knee("R", number))
    return made


def names(session):
    return sorted(session.item(row["id"]).film.file.rpartition("/")[2] for row in rows_of(session))


@pytest.mark.parametrize("show", [rows_of, ReviewSession.mark_all_shown, lambda it: it.new_rows(0)])
def test_knees_that_were_shown_enter_no_draw_of_that_reader(study, show):
    show(ReviewSession(study.results, "Ann"))
    with pytest.raises(UserError, match="Another reader"):
        ReviewSession(study.results, "ANN", 9)
    study.add("new.png", knee("R", 1))
    session = ReviewSession(study.results, "Ann", 9)
    assert names(session) == ["new.png"] and ": 4." in session.notes[0]
    assert [len(it["knees"]) for it in json.loads((study.results / "samples.json").read_text())] == [1]
    assert len(ReviewSession(study.results, "Bo", 9)) == 5
    assert names(ReviewSession(study.results, "Ann", 9)) == ["new.png"]


def test_a_retake_of_a_shown_knee_and_a_knee_read_with_its_answer_are_left_out(study):
    study.add("take1.dcm", knee("L", 1), StudyTime="100000")
    ReviewSession(study.results, "Ann").new_rows(4)
    study.add("take2.dcm", knee("L", 1), StudyTime="110000")
    study.read("old0.png", 2, sampled=False)
    assert names(ReviewSession(study.results, "Ann", 9)) == ["old1.png", "old2.png", "old3.png"]


def test_another_window_ends_the_blindness_of_an_open_sample(study):
    session = ReviewSession(study.results, "Ann", 2)
    first, second = (row["id"] for row in rows_of(session))
    session.read(first, "1")
    rows_of(ReviewSession(study.results, "Ann"))
    with pytest.raises(UserError, match="cannot be read blind"):
        session.read(second, "1")
    with pytest.raises(UserError, match="final"):
        session.read(first, "2")
    assert [(it.verdict, it.sampled) for it in read_readings(study.results)] == [("1", "1")]
    assert session.progress() == (1, 1)


def test_a_restart_shows_no_answer_unasked(study):
    session = ReviewSession(study.results, "Ann", 2)
    session.read(name := rows_of(session)[0]["id"], "1")
    again = ReviewSession(study.results, "Ann", 2)
    assert [(row["verdict"], "grade" in row) for row in rows_of(again)] == [("1", False), ("", False)]
    assert not read_shown(study.results, "Ann")
    assert "grade" in again.reveal(name)[0] and len(read_shown(study.results, "Ann")) == 1


def test_no_answer_is_sent_unless_that_is_on_record(study, monkeypatch):
    def full(*_):
        raise OSError

    session = ReviewSession(study.results, "Ann")
    monkeypatch.setattr("monai_siamgap.app.reading_log.add_shown", full)
    for _ in range(2):
        with pytest.raises(OSError):
            session.page_data()


def test_a_hidden_session_follows_the_journal_and_tells_nothing(study):
    session = ReviewSession(study.results, "Ann", hidden=True)
    study.add("new.png", knee("R", 1))
    (row,) = session.new_rows(4)
    assert (row["file"], "grade" in row, session.new_rows(5)) == ("Knee 5", False, [])
    assert b"old0" not in session.page() and not read_shown(study.results, "Ann")
    with pytest.raises(UserError, match="Choose first"):
        session.read(row["id"], "1")
    with ResultsFolder.writing(study.results, session.results.request) as results:
        results.keep_only(results.films()[:2])
    session.progress()
    assert len(session.new_rows(5)) == 2
    with pytest.raises(UserError, match="reload"):
        session.item(row["id"])


def test_a_side_is_saved_without_a_grade_and_keeps_the_knee_blind(study):
    session = ReviewSession(study.results, "Ann", 1)
    session.read(name := rows_of(session)[0]["id"], None, "L")
    assert sorted(study.cells("side", "readers")) == [("L", 0), *[("R", 0)] * 3]
    again = ReviewSession(study.results, "Ann", 1)
    again.read(name, "2")
    assert [(it.verdict, it.side, it.sampled) for it in read_readings(study.results)] == [("2", "L", "1")]
    (row,) = again.undo()
    assert (row["undone"], row["verdict"], row["side"]) == ("KL-2", "", "L")
    assert session.undo()[0]["undone"] == "the side L" and not read_readings(study.results)


@pytest.mark.slow
def test_a_page_needs_neither_torch_nor_monai(study):
    script = (
        "import pathlib, sys; from monai_siamgap.app.routes import ReviewSession; "
        "ReviewSession(pathlib.Path(sys.argv[1]), 'Ann', 2).page(); assert not {'torch', 'monai'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, study.results]).returncode == 0
