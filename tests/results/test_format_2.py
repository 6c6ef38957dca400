"""Results folders that release 0.2.0 wrote."""

import json
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from monai_siamgap import Grader, UserError, predict
from monai_siamgap.app.session import ReviewSession
from monai_siamgap.cli import main
from monai_siamgap.demo import mean_knee, two_legs
from monai_siamgap.prediction import merge
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.measurements import Shape
from monai_siamgap.results import ResultsFolder, migration
from monai_siamgap.results.identity import key_of
from tests.inference.support import snapshot
from tests.results.support import (
    ON_THE_OUTLINE,
    counts,
    new_cells,
    run_release,
    stored_format,
    with_new_columns,
    with_other_step,
    with_other_weights,
    without_grading,
)
from tests.support import dicom, read_rows, save

OPTIONS = {"dicom": True, "features": True}
COUNTS = (7, 2)
RECOUNTED = {"films": 6, "knee_visits": 8, "knees": 5, "patients": 4, "visits": 6, "own_patients": 2}
RECOUNTED |= {"files_left_out/not_images": 1, "files_left_out/unreadable_files": 1}
REDEFINED = re.compile(
    f"/counts/({'|'.join(RECOUNTED)}|not_images|images|findings|not_knees|by_status/refused)$"
    "|/(model_)?prevalence(_by_grade)?/|/prevalence_by_visit/0/knees|/joint_space_change/.*/(low|high)$"
)
SCRIPT = """
import os, signal
from pathlib import Path
from monai_siamgap import Grader, predict
from monai_siamgap.inference.prediction import merge
from monai_siamgap.inference.results.journal import Results
from monai_siamgap.radiographs.boxes import Box
from monai_siamgap.study.review.station import Station
from monai_siamgap.study.summarizing import summarize

grader, options = Grader(device="cpu"), {"dicom": True, "features": True}
predict("films", "whole", grader, **options)
review, sample = Station(Path("whole"), "ann"), Station(Path("whole"), "ben", 9)
ids = [it.row["id"] for it in review._listed]
review.read(ids[0], "3")
(drawn,) = review.draw(ids[7], Box(60, 100, 360, 400))
review.read(drawn["id"], "1", "R")
for name, grade in zip(ids, "3132"):
    sample.read(name, grade)
summarize(Path("whole"), Path("study"))
for number in (1, 2):
    predict("films", f"part{number}", grader, shard=(number, 2), **options)

add = Results.add
def add_until_killed(results, entry):
    if len(list(results.entries())) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    add(results, entry)
Results.add = add_until_killed
predict("films", "killed", grader, **options)
"""


@pytest.fixture(scope="module")
def written(release_0_2, no_knee, tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-2")
    films, spacing = folder / "films", {"ImagerPixelSpacing": [0.4, 0.4]}
    for name, date, grades in (("a-before", "20200301", (0, 1)), ("b-after", "20240229", (3, 2))):
        pixels = two_legs(mean_knee(grades[0], 0, "R"), mean_knee(grades[1], 0, "L"))
        save(dicom(pixels, StudyDate=date, **spacing), films / f"{name}.dcm")
    for name, date, grade in (("c-before", "20210301", 1), ("c-later", "20230301", 3)):
        tags = {"PatientID": "4712", "StudyDate": date, "ImageLaterality": "L", "PatientOrientation": ["F", "R"]}
        save(dicom(np.rot90(mean_knee(grade, 1, "L")), **tags, **spacing), films / f"{name}.dcm")
    Image.fromarray(mean_knee(2, 1, "R")).save(films / "d-9000001R.png")
    shutil.copy(no_knee, films / "e-shaft.jpg")
    (films / "f-empty.png").touch()
    (films / "notes.txt").write_text("notes")
    assert run_release(release_0_2, SCRIPT, folder) == -signal.SIGKILL
    assert stored_format(folder / "whole") == stored_format(folder / "killed") == 2
    return folder


@pytest.fixture
def out(written, tmp_path, monkeypatch):
    monkeypatch.chdir(written)
    return shutil.copytree("whole", tmp_path / "out")


def table(folder):
    return Path(folder, "predictions.csv").read_bytes()


def page_rows(page):
    """The rows of a page of either release, by id."""
    text = page.decode()
    rows, _ = json.JSONDecoder().raw_decode(text, re.search(r'"rows": ?', text).end())
    return {row["id"]: row for row in rows}


def measurements_in(report, row):
    """A row's measurements, whose wordings the report stores apart."""
    text, found = report.read_text(), []
    wordings, _ = json.JSONDecoder().raw_decode(text, re.search('"wordings":', text).end())
    for wording, readouts, places in row["measurements"]:
        title, version, remark, _, kinds = wordings[wording]
        shapes = [
            Shape(kind, Box(*box), packed, part) for (kind, part), (box, packed) in zip(kinds, places, strict=True)
        ]
        found.append({"title": title, "version": version, "remark": remark, "readouts": readouts, "shapes": shapes})
    return found


def numbers_in(content, place=""):
    """Every number in some JSON, by its place."""
    if isinstance(content, dict | list):
        parts = content.items() if isinstance(content, dict) else enumerate(content)
        return {at: number for name, part in parts for at, number in numbers_in(part, f"{place}/{name}").items()}
    return {place: content} if isinstance(content, int | float) else {}


def knee_rows(study):
    """Without the made-up ids of files that tell no patient, and the order that those give."""
    rows = (row | {"patient": re.sub("^file-.*", "", row["patient"])} for row in read_rows(Path(study, "knees.csv")))
    return sorted(rows, key=lambda row: (row["file"], row["side"]))


def assert_same_study(results, output):
    assert main(["cohort", str(results), "--output", str(output)]) == 0
    then, now = knee_rows("study"), knee_rows(output)
    assert [{name: row[name] for name in then[0]} for row in now] == then
    assert any(float(row["jsw_medial_mm_change"] or 0) for row in then)
    assert "ImagerPixelSpacing" in {row["spacing_source"] for row in then}
    assert all(row["severity"] for row in now if row["jsw_medial_pct"])
    then, now = (numbers_in(json.loads(Path(it, "summary.json").read_text())) for it in ("study", output))
    assert (then.pop("/siamgap_format"), then["/counts/read"], then["/counts/sampled"]) == (2, 5, 4)
    assert "/joint_space_change/jsw_medial_mm/mean/value" in then
    # That release counted the empty file as a knee, and every visit of a knee towards the prevalence.
    assert {name: now[f"/counts/{name}"] for name in RECOUNTED} == RECOUNTED
    assert (now["/prevalence/value"], now["/prevalence_by_visit/0/knees"]) == (
        then["/prevalence_by_visit/0/oa/value"],
        4,
    )
    # Its intervals of mean changes were by a jackknife, which differs a little where patients are as few as here.
    for at in (f"/joint_space_change/{column}/mean" for column in ("jsw_medial_pct", "jsw_lateral_mm")):
        width, earlier = (it[f"{at}/high"] - it[f"{at}/low"] for it in (now, then))
        assert width == pytest.approx(earlier, rel=0.1)
    kept = {place: number for place, number in then.items() if not REDEFINED.match(place)}
    assert {place: now.get(place) for place in kept} == pytest.approx(kept)


def test_the_joint_space_of_format_2_has_todays_columns_and_a_version_of_its_own(grader):
    stored = json.loads(Path(migration.__file__).with_name("format_2_joint_space.json").read_text())["info"]
    info = grader.pipeline.measurements.infos[0]
    columns = [(it.name, it.unit) for it in info.columns if it.name != "knee_aspect"]
    assert [(it["name"], it["unit"]) for it in stored["columns"]] == columns
    assert (stored["name"], stored["version"][:2], info.version[:2]) == (info.name, "1+", "2+")


@pytest.mark.slow
def test_a_folder_opens_unchanged_and_gives_the_same_study(out, tmp_path):
    before = snapshot(out)
    assert_same_study(out, tmp_path / "study")
    rows = page_rows(ReviewSession(out, "ann").page()).values()
    assert [(row["verdict"], "drawn_on" in row) for row in rows if row["verdict"]] == [("3", False), ("1", True)]
    (drawn,) = (row for row in rows if "drawn_on" in row)
    assert (drawn["x0"], drawn["y1"], drawn["side"], drawn["status"]) == (60, 400, "R", "graded")
    after = snapshot(out)
    assert {name: after[name] for name in before} == before
    assert {it.name for it in after.keys() - before.keys()} == {"shown.csv", ".shown.lock"}  # the record of blindness


@pytest.mark.slow
@pytest.mark.parametrize("bundle", ["installed", "own", "converted"])
def test_a_folder_continues_with_all_that_it_holds(grader, release_0_2, out, tmp_path, monkeypatch, caplog, bundle):
    if bundle == "converted":
        assert main(["bundle", str(tmp_path / "new"), "--bundle", str(release_0_2 / "bundle")]) == 0
    if bundle != "installed":
        grader = Grader(release_0_2 / "bundle" if bundle == "own" else tmp_path / "new", "cpu")
    before = snapshot(out)
    summary = predict("films", out, without_grading(grader, monkeypatch), **OPTIONS)
    assert (counts(summary), summary.not_images, stored_format(out)) == (COUNTS, ("films/notes.txt",), 3)
    after = snapshot(out)
    assert {"predictions.csv", "features.npy", "readings.csv", "dicom"} < {path.parts[0] for path in before}
    changed = {str(path) for path in before | after if before.get(path) != after.get(path)}
    assert changed == {"siamgap-journal.jsonl", "report.html", "predictions.csv"}
    assert table(out) == with_new_columns(table("whole"))
    assert "Joint space: 7 knees keep the values of another version" in caplog.text
    assert_same_study(out, tmp_path / "study")
    predict("films", out, grader, **OPTIONS)
    assert snapshot(out) == after


@pytest.mark.slow
def test_the_page_keeps_the_outlines_where_this_release_draws_them(grader, out, tmp_path):
    predict("films", out, grader, **OPTIONS)
    predict("films", tmp_path / "anew", grader)
    kept, anew = (page_rows((it / "report.html").read_bytes()) for it in (out, tmp_path / "anew"))
    assert kept.keys() == anew.keys()
    for name in (name for name, row in anew.items() if not row["reason"]):
        one, severity, lacking = measurements_in(out / "report.html", kept[name])
        other, *_ = measurements_in(tmp_path / "anew/report.html", anew[name])
        assert severity["title"] == "Severity" and severity["readouts"]
        assert lacking["title"] == "Fixed-place width · Rim distance · Convergence angle"
        assert [shape.kind for shape in one["shapes"]] == ["outline", "caliper", "caliper"]
        assert (one["version"][:2], other["version"][:2]) == ("1+", "2+")
        assert one["remark"].split()[:3] == other["remark"].split()[:3]
        assert (kept[name]["size"], kept[name]["is_crop"]) == (anew[name]["size"], anew[name]["is_crop"])
        assert kept[name]["crop_box"] == pytest.approx(anew[name]["crop_box"], abs=0.1)
        for then, now in zip(one["shapes"], other["shapes"], strict=True):
            assert then.part == now.part
            assert then.points == pytest.approx(now.points, abs=1)


@pytest.mark.slow
def test_a_killed_run_continues(grader, out, tmp_path):
    killed = shutil.copytree("killed", tmp_path / "killed")
    assert list(killed.glob(f"*/{key_of('films/c-before.dcm')}*")) and not ResultsFolder(killed).is_finished
    assert len(read_rows(killed / "predictions.csv")) == 4
    assert counts(predict("films", killed, grader, **OPTIONS)) == COUNTS
    assert table(killed).startswith(with_new_columns(table("killed")))
    assert_alike(killed, out)


def assert_alike(folder, whole):
    """The two releases' arithmetic may differ in the last digits, and only this one has the later measurements."""
    for row, expected in zip(*(read_rows(it / "predictions.csv") for it in (folder, whole)), strict=True):
        for name, cell in ((name, cell) for name, cell in expected.items() if name not in ON_THE_OUTLINE):
            tolerance = 0.011 if name.startswith("jsw_") else 0.0011 if name == "severity" else 1e-4
            assert row[name] == cell or float(row[name]) == pytest.approx(float(cell), abs=tolerance), name
    assert np.load(folder / "features.npy") == pytest.approx(np.load(whole / "features.npy"), abs=1e-3)
    assert {it.name for it in folder.glob("*/*")} == {it.name for it in whole.glob("*/*")}


@pytest.mark.slow
def test_shards_of_both_releases_merge(grader, out, tmp_path, monkeypatch):
    before = [snapshot(Path(it)) for it in ("part1", "part2")]
    predict("films", tmp_path / "part2", grader, shard=(2, 2), **OPTIONS)
    without_grading(grader, monkeypatch)
    for name, second in (("old", "part2"), ("mixed", tmp_path / "part2")):
        merged = tmp_path / name
        assert counts(merge(["part1", second], merged)) == COUNTS
        kept = [dict.fromkeys(ON_THE_OUTLINE, "") | row for row in read_rows(merged / "predictions.csv")]
        assert all(row | new_cells(row) in kept for row in read_rows(Path("part1/predictions.csv")))
        assert counts(predict("films", merged, grader, **OPTIONS)) == COUNTS
        assert_alike(merged, out)
    assert [snapshot(Path(it)) for it in ("part1", "part2")] == before


@pytest.mark.slow
@pytest.mark.parametrize("change", ["weights", "config"])
def test_another_model_is_refused(release_0_2, out, tmp_path, change):
    other = shutil.copytree(release_0_2 / "bundle", tmp_path / "other")
    if change == "weights":
        with_other_weights(other)
    else:
        with_other_step(other)
    grader, before = Grader(other, "cpu"), snapshot(out)
    with pytest.raises(UserError, match=r"give the bundle of model 0\.2\.0\+"):
        predict("films", out, grader, **OPTIONS)
    assert snapshot(out) == before
    predict("films", tmp_path / "part2", grader, shard=(2, 2), **OPTIONS)
    with pytest.raises(UserError, match="the shards differ"):
        merge(["part1", tmp_path / "part2"], tmp_path / "merged")
