import json
import os
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from monai_siamgap import UserError, predict
from monai_siamgap.cli import main
from monai_siamgap.labels.draws import draw_sample, knee_id
from monai_siamgap.results import ResultsFolder
from monai_siamgap.study.summarizing import summarize
from tests.inference.support import snapshot
from tests.study.made_up import MadeUp, knee, refused, site
from tests.support import dicom, grey, read_rows, save


@pytest.fixture
def made(tmp_path):
    made, (probabilities, made_grades) = MadeUp(tmp_path), site(120, 3)
    for number, p in enumerate(probabilities):
        made.add(f"{9000000 + number}R.png", knee("R", p))
    made.names, made.grades = [f"{9000000 + number}R.png" for number in range(120)], made_grades
    made.p_oa = probabilities[:, 2:].sum(1)
    return made


def test_without_readings_it_is_the_mean_probability_and_says_that_it_is_unchecked(made, tmp_path):
    before = snapshot(made.results)
    assert main(["cohort", str(made.results), "--output", str(tmp_path / "out")]) == 0
    summary, table = json.loads((tmp_path / "out/summary.json").read_text()), pd.read_csv(tmp_path / "out/knees.csv")
    assert summary["prevalence"].keys() == {"value", "low", "high"}
    assert summary["prevalence"]["value"] == pytest.approx(made.p_oa.mean(), abs=1e-4)
    assert "agreement" not in summary
    assert "OAI readers' scale, and is unchecked" in summary["cautions"][0]
    assert list(table)[:8] == ["patient", "side", "date", "visit", "status", "grade", "p_oa", "grade_change"]
    assert (table.grade.dtype, table.p_oa.dtype, len(table)) == (int, float, 120)
    assert snapshot(made.results) == before
    with pytest.raises(UserError, match="not an empty folder"):
        summarize(made.results, tmp_path / "out")


def test_only_a_random_sample_moves_the_prevalence(made, tmp_path):
    alone = summarize(made.results, tmp_path / "alone")
    films = ResultsFolder(made.results).films()
    place = {knee_id(film.digest, 0): number for number, film in enumerate(films)}
    drawn = [place[it] for it in draw_sample(made.results, films, [[it] for it in place], 60)]
    others = [name for number, name in enumerate(made.names) if number not in drawn]
    for name in others[1:31]:
        made.read(name, 4, sampled=False)
    chosen = summarize(made.results, tmp_path / "chosen", made.results / "readings.csv")
    assert (chosen["prevalence"], chosen["agreement"]["sample"]) == (alone["prevalence"], "selected")
    for number in drawn:
        made.read(made.names[number], made.grades[number])
    both = summarize(made.results, tmp_path / "both")
    assert both["prevalence"]["low"] < (made.grades >= 2).mean() < both["prevalence"]["high"] < made.p_oa.mean()
    assert (both["agreement"]["sample"], both["agreement"]["knees"]) == ("random", 60)
    for name in others[1:]:
        made.read(name, 0, sampled=False)
    assert summarize(made.results, tmp_path / "more")["prevalence"] == both["prevalence"]


@pytest.mark.slow
def test_the_page_shows_several_readers_as_text_and_names_no_patient(made, tmp_path, page, caplog):
    made.add("9100000R.png", refused("cut_off", "R"))
    lines = [f"{name},{it},{min(it + 1, 4)}" for name, it in zip(made.names, made.grades, strict=True)]
    table = made.labels("\n".join(["file,KL <b>Ann</b>,reader 2", *lines, "9100000R.png,4,4", "9200000R.png,1,1"]))
    caplog.set_level("INFO")
    summary = summarize(made.results, tmp_path / "out", table, columns=["grade=KL <b>Ann</b>", "grade=reader 2"])
    agreement, rows = summary["agreement"], read_rows(tmp_path / "out/knees.csv")
    assert agreement["between_readers"][0]["exact"]["value"] == round(((made.grades == 4).sum() + 1) / 121, 4)
    assert agreement["refusals_by_grade"][-1]["refused"] == summary["counts"]["unmatched_labels"] == 1
    assert [it["row"] for it in agreement["discordant"]] == [
        n for n, it in enumerate(rows, 1) if it["discordant"] == "1"
    ]
    told = "".join(it.read_text() for it in (tmp_path / "out").iterdir() if it.suffix != ".csv") + caplog.text
    assert not any(name[:7] in told.replace(".9", "") for name in [*made.names, "9100000", "9200000"])
    page.goto((tmp_path / "out/summary.html").as_uri())
    text = page.inner_text("main")
    assert all(it in text for it in ("KL <b>Ann</b> and reader 2", "grades of all of them", summary["model"]))
    assert page.locator("figure svg").count() == 3
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 400


@pytest.mark.parametrize(("code", "knees"), [("cut_off", 1), ("no_knee", 0), ("archive", 0)])
def test_results_without_a_grade_have_no_prevalence(tmp_path, code, knees):
    (made := MadeUp(tmp_path)).add("=a", refused(code))
    summary = summarize(made.results, tmp_path / "out")
    assert (summary["prevalence"], summary["counts"]["knees"]) == (None, knees)


@pytest.mark.slow
def test_the_results_remember_a_patient_without_their_id(grader, crops, tmp_path):
    for name, day in (("a", "20200101"), ("b", "20210101")):
        save(dicom(grey(crops[0]), PatientID="=MRN-55", StudyDate=day, ImageLaterality="L"), tmp_path / "films" / name)
    predict(tmp_path / "films", tmp_path / "results", grader, report=False)
    assert b"mrn-55" not in b"".join(snapshot(tmp_path / "results").values()).lower()
    summarize(tmp_path / "results", tmp_path / "named")
    assert {row["patient"] for row in read_rows(tmp_path / "named/knees.csv")} == {"'=MRN-55"}
    assert not re.search(b"(?<!onve)rgen", b"".join(snapshot(tmp_path / "named").values()))  # Jürgen, not convergence
    shutil.rmtree(tmp_path / "films")
    assert summarize(tmp_path / "results", tmp_path / "gone")["progression"]["followed"] == 1


@pytest.mark.slow
def test_results_of_release_0_1_are_summed_up_and_left_as_they_are(release_0_1, crops, tmp_path):
    for name, crop, day in (("a", crops[0], "20200101"), ("b", crops[-1], "20210101")):
        save(dicom(grey(crop), StudyDate=day, ImageLaterality="R"), tmp_path / "films" / name)
    script = "from monai_siamgap import Grader, predict; predict('films', 'old', Grader(locate=False), report=False)"
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": release_0_1}, check=True
    )
    before = snapshot(tmp_path / "old")
    summary, rows = summarize(tmp_path / "old", tmp_path / "out"), read_rows(tmp_path / "out/knees.csv")
    assert [(row["patient"], row["date"]) for row in rows] == [("4711", "2020-01-01"), ("4711", "2021-01-01")]
    assert [row["grade"] for row in rows] == [row["grade"] for row in read_rows(tmp_path / "old/predictions.csv")]
    assert summary["model"].startswith("0.1.0+")
    assert snapshot(tmp_path / "old") == before


def test_sides_in_doubt_are_counted_in_the_summary_and_the_console(tmp_path, caplog):
    (made := MadeUp(tmp_path)).add("a", knee("R", 3), knee("L", 1, left=200), PatientID="1")
    made.read("a", 3, side="L")
    caplog.set_level("INFO")
    counts = summarize(made.results, tmp_path / "out")["counts"]
    assert (counts["knees"], counts["doubtful_sides"], counts["retakes"]) == (2, 2, 0)
    assert all("or another reader: 2." in it for it in (caplog.text, (tmp_path / "out/summary.html").read_text()))


def test_the_command_imports_neither_torch_nor_monai(tmp_path):
    made = MadeUp(tmp_path)
    for grade in range(3):
        made.add(f"{grade}/{grade}.dcm", knee("R", grade), PatientID=f"P{grade}")
    made.read("0/0.dcm", 1, "drawn-0", box="200 0 299 99", probabilities="0 0 0.2 0.1 0.7")
    script = """
import sys
from monai_siamgap.cli import main
for number, labels in enumerate([[], ["--labels", "labels.csv"], ["--labels", "films"]]):
    assert main(["cohort", "results", "--output", f"out{number}", *labels]) == 0
assert not {"torch", "monai"} & sys.modules.keys()
"""
    made.labels("patient,side,grade\nP1,R,2")
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    counts = [json.loads((tmp_path / f"out{number}/summary.json").read_text())["counts"] for number in range(3)]
    assert [it["labels"] for it in counts] == [0, 1, 3]
