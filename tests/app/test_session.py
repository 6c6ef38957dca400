import hashlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from monai_siamgap import UserError, predict
from monai_siamgap.app.session import ReviewSession
from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.labels.readings import read_readings
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.results.folder import ResultsFolder
from tests.app.conftest import row_of, rows_of
from tests.inference.support import snapshot
from tests.support import PROBABILITIES, grey

pytestmark = pytest.mark.slow


def ids(session):
    return [row["id"] for row in rows_of(session)]


def box_of(row):
    return Box(*(row[edge] for edge in Box._fields))


def likeness(picture, pixels):
    return np.corrcoef(picture.greys.ravel(), pixels.ravel())[0, 1]


def test_a_sample_is_the_same_for_everyone_and_a_larger_one_extends_it(out):
    assert (
        ids(ReviewSession(out, "Ann", 4)) == ids(ReviewSession(out, "Bo", 4)) == ids(ReviewSession(out, "Ann", 6))[:4]
    )
    everything = {row["id"] for row in rows_of(ReviewSession(out, "Cy")) if row["reason_code"] != "empty"}
    assert set(ids(ReviewSession(out, "Ann", 100))) == everything and len(everything) == 9


def test_the_answer_comes_only_after_the_reading_which_is_then_final(out):
    session = ReviewSession(out, "Ann", 9)
    name = next(it for it in ids(session) if session.item(it).knee.status == "graded")
    fields = {"id", "key", "file", "side", "size", "is_crop", "is_knee", "blind", "verdict", "queued", *Box._fields}
    assert all(row.keys() == fields for row in rows_of(session))
    assert b"crop0" not in session.page() and b'id="prevalence"' not in session.page() and not session.map_of(name)
    for action in (lambda: session.reveal(name), lambda: session.draw(name, Box(0, 0, 200, 200))):
        with pytest.raises(UserError, match="first"):
            action()
    session.read(name, "1")
    assert session.undo()[0]["verdict"] == "" and not read_readings(out)
    assert session.read(name, "2")[0].keys() == fields
    assert session.reveal(name)[0]["grade"] == session.item(name).knee.grade and session.map_of(name)
    for action in (session.undo, lambda: session.read(name, "3"), lambda: ReviewSession(out, "Ann").read(name, "3")):
        with pytest.raises(UserError, match="final"):
            action()
    ReviewSession(out, "Ann").read(name, None, "L")
    assert [(it.verdict, it.side, it.sampled) for it in read_readings(out)] == [("2", "L", "1")]


def test_a_reading_follows_its_film_through_a_rename_and_a_rerun(out, grader, monkeypatch):
    monkeypatch.chdir(out.parent)
    session = ReviewSession(out, "Ann")
    session.read(row_of(session, "crop1.png")["id"], "replaced")
    assert read_readings(out)[0].film == hashlib.sha256(Path("films/crop1.png").read_bytes()).hexdigest()
    stale = row_of(session, "crop1.png")["id"]
    Path("films/crop1.png").rename("films/new.png")
    Path("films/crop2.png").rename("films/crop1.png")
    for action in (lambda: session.read(stale, "0"), lambda: session.films.picture(session.item(stale), "knee")):
        with pytest.raises(UserError, match="moved, deleted or changed"):
            action()
    predict("films", "out", grader)
    assert [row["file"] for row in rows_of(session) if row["verdict"]] == ["films/new.png"]
    with pytest.raises(UserError, match="reload"):
        session.read(stale, "0")


def test_two_readers_at_once_lose_nothing(out):
    def read_all(reader):
        for name in ids(session := ReviewSession(out, reader, 9)):
            session.read(name, str(len(reader)))

    with ThreadPoolExecutor() as threads:
        list(threads.map(read_all, ["=Al", "Bo"]))
    assert sorted((it.reader, it.verdict) for it in read_readings(out)) == [("=Al", "3")] * 9 + [("Bo", "2")] * 9


def test_a_turned_films_knee_is_upright_and_at_its_own_resolution(out, whole_film):
    session = ReviewSession(out, "Ann")
    row = row_of(session, "turned.png")
    picture = session.films.picture(session.item(row["id"]), "knee")
    assert likeness(picture, box_of(row).of(grey(whole_film))) > 0.9999


def test_a_drawn_box_is_graded_and_kept_in_the_files_own_pixels(out, whole_film):
    session = ReviewSession(out, "Ann")
    found = row_of(session, "turned.png")
    with pytest.raises(UserError, match="refused"):
        session.draw(found["id"], box_of(found))
    with ResultsFolder.writing(out, session.results.request) as results:
        *others, turned = results.films()
        replaced = KneeRecord(side=found["side"], box=box_of(found)).refused(Refusal(ReasonCode.REPLACED, "replaced"))
        results.keep_only([*others, replace(turned, knees=(replaced,))])
    rows_of(session)
    with pytest.raises(UserError, match="too small"):
        session.draw(found["id"], Box(-500, -500, 10, 10))
    (drawn,) = session.draw(found["id"], box_of(found))
    assert [drawn[name] for name in PROBABILITIES] == pytest.approx([found[name] for name in PROBABILITIES], abs=0.05)
    session.read(drawn["id"], "3")
    (reading,) = read_readings(out)
    assert (reading.knee, reading.sampled, reading.side) == ("drawn-0", "0", found["side"])
    stored = Box(*map(int, reading.box.split())).of(grey(out.parent / "films/turned.png"))
    assert np.array_equal(np.rot90(stored, -1), box_of(found).of(grey(whole_film)))
    again = rows_of(ReviewSession(out, "Ann"))[-1]
    assert (box_of(again), again["verdict"], again["p_kl2"]) == (box_of(found), "3", drawn["p_kl2"])

    other = ReviewSession(out, "Bo")
    for down in (8, -box_of(found).height):
        other.read(other.draw(found["id"], box_of(found).shifted(0, down))[0]["id"], "2")
    assert [it.knee for it in read_readings(out)] == ["drawn-0", "drawn-0", "drawn-1"]


@pytest.mark.parametrize("report", [True, False])
def test_a_negative_is_shown_with_bone_bright(grader, whole_film, tmp_path, report):
    Image.fromarray(255 - grey(whole_film)).save(tmp_path / "negative.png")
    predict(tmp_path / "negative.png", tmp_path / "out", grader, report=report)
    (row,) = rows_of(session := ReviewSession(tmp_path / "out", "Ann"))
    assert likeness(session.picture(row["id"], "knee"), box_of(row).of(grey(whole_film))) > 0.9999


def test_a_box_can_be_replaced_removed_and_brought_back(out):
    session = ReviewSession(out, "Ann")
    chest = row_of(session, "chest.jpg")["id"]
    (first,) = session.draw(chest, Box(100, 100, 300, 300))
    second, gone = session.draw(chest, Box(90, 100, 300, 300))
    assert (gone["id"], gone["removed"]) == (first["id"], True)
    session.read(second["id"], "2")
    assert session.discard(second["id"])[0]["removed"] and not read_readings(out)
    assert session.undo()[0]["verdict"] == "2" and len(read_readings(out)) == 1
    assert [session.undo()[0]["undone"] for _ in range(2)] == ["KL-2", "the box"] and not read_readings(out)


def test_a_drawn_box_is_neither_shown_nor_graded_as_a_negative(data, grader, tmp_path):
    predict(film := data / "views/lateral/0cc60e7c0a.jpg", tmp_path / "out", grader, report=False)
    (row,) = rows_of(session := ReviewSession(tmp_path / "out", "Ann"))
    (drawn,) = session.draw(row["id"], Box.whole(grey(film)).part(0.2, 0.4, 0.9, 0.9))
    assert drawn["grade"] is None and "opposite greys" in drawn["remark"]
    assert likeness(session.picture(drawn["id"], "knee"), box_of(drawn).of(grey(film))) > 0.999


def test_a_folder_of_release_0_1_opens_unconverted(release_0_1, no_knee, crops, tmp_path):
    (films := tmp_path / "films").mkdir()
    for name, crop in zip("abc", crops[::4], strict=True):
        Image.open(crop).save(films / f"{name}.bmp")
        os.utime(films / f"{name}.bmp", (1e9, 1e9))
    shutil.copy(no_knee, films / "chest.jpg")
    script = "from monai_siamgap import predict; predict('films', 'out')"
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": release_0_1}, check=True
    )
    before = snapshot(out := tmp_path / "out")
    (films / "a.bmp").chmod(0o600)
    shutil.copy2(films / "c.bmp", films / "b.bmp")  # another film, of the same size and time

    session = ReviewSession(out, "Ann")
    a, b, _, chest = rows_of(session)
    assert likeness(session.films.picture(session.item(a["id"]), "film"), grey(crops[0])) > 0.9999
    with pytest.raises(UserError, match="changed"):
        session.films.picture(session.item(b["id"]), "knee")
    (drawn,) = session.draw(chest["id"], Box(100, 100, 300, 300))
    assert "did not make these results" in drawn["remark"]
    session.read(a["id"], "1")
    session.read(drawn["id"], "2")
    first, second = read_readings(out)
    assert first.film == hashlib.sha256((films / "a.bmp").read_bytes()).hexdigest()
    assert (second.box, second.probabilities) == ("100 100 300 300", "")
    assert before.items() <= snapshot(out).items()


def test_a_page_cannot_replace_a_reading_that_it_does_not_know_of(out):
    name = rows_of(session := ReviewSession(out, "Ann", 2))[0]["id"]
    session.read(name, "3", replaces="")
    with pytest.raises(UserError, match="another tab"):
        session.read(name, "4", replaces="")
    assert session.read(name, "4", replaces="3")[0]["verdict"] == "4"
