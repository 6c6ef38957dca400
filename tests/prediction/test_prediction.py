import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from monai_siamgap import Grader, UserError, predict
from monai_siamgap.cli import main
from monai_siamgap.prediction import merge
from monai_siamgap.results.layout import JOURNAL
from tests.results.support import counts
from tests.support import SIAMGAP, dicom, grey, probabilities, read_rows, save, wait_for

HEADER = (
    "file,status,reason,side,side_source,grade,p_kl0,p_kl1,p_kl2,p_kl3,p_kl4,p_oa,p_early_oa,x0,y0,x1,y1,reason_code"
    ",second_look,jsw_medial_pct,jsw_lateral_pct,jsw_medial_mm,jsw_lateral_mm,severity,jsw_medial_fixed_pct"
    ",jsw_lateral_fixed_pct,jsw_medial_fixed_mm,jsw_lateral_fixed_mm,rim_distance_pct,rim_distance_mm,jlca_deg"
    ",side_conflict"
)


@pytest.fixture(scope="module")
def quick(run):
    return Grader(run, locate=False)


@pytest.fixture
def films(phantoms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(phantoms / "test", "films")


def table(folder):
    return read_rows(f"{folder}/predictions.csv")


def test_the_table_has_a_row_for_every_file_and_keeps_names_as_text(quick, films, tmp_path):
    knee = next(tmp_path.glob("films/0/*"))
    for name in ("films/1/17_L.png", "films/2/17_L.png", "=1+1.png"):
        shutil.copy(knee, name)
    (tmp_path / "films/0/broken.png").write_bytes(b"junk")
    (tmp_path / "films/.DS_Store").write_bytes(b"junk")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    summary = predict(["films", "=1+1.png", "films/1"], "films/results", quick)
    assert (summary.graded, summary.refused) == (13, 1)
    assert summary.table.read_text().splitlines()[0] == HEADER
    rows = {row["file"]: row for row in table("films/results")}
    assert set(rows["films/0/broken.png"].values()) == {
        "films/0/broken.png",
        "refused",
        rows["films/0/broken.png"]["reason"],
        "unsupported",
        "0",
        "",
    }
    p = [float(rows["'=1+1.png"][f"p_kl{grade}"]) for grade in range(5)]
    assert int(rows["'=1+1.png"]["grade"]) == p.index(max(p))
    assert rows["'=1+1.png"]["second_look"] == str(int(max(p) < 0.7))
    assert float(rows["'=1+1.png"]["p_oa"]) == pytest.approx(sum(p[2:]), abs=1e-5)
    assert float(rows["'=1+1.png"]["p_early_oa"]) == pytest.approx(p[2] / (p[0] + p[2]), abs=1e-5)
    assert rows["films/1/17_L.png"]["side"] == rows["films/2/17_L.png"]["side"] == "L"
    assert len(list(tmp_path.glob("films/results/report_files/*-map.jpg"))) == 13
    assert all(path.read_bytes() == content for path, content in before.items())
    assert predict("films", "elsewhere", quick, report=False).graded == 12  # earlier results are no input


@pytest.mark.parametrize(("journal_kept", "table_kept"), [(0.5, 0.2), (1, 0.9), (0.3, 0)])
def test_a_run_cut_off_in_any_line_continues(quick, films, tmp_path, journal_kept, table_kept):
    predict(films, "out", quick, report=False)
    whole = [row["file"] for row in table("out")]
    for name, kept in ((JOURNAL, journal_kept), ("predictions.csv", table_kept)):
        content = (tmp_path / "out" / name).read_bytes()
        start = content.index(b"\n") * (name == JOURNAL)  # the request is written whole, or not at all
        (tmp_path / "out" / name).write_bytes(content[: start + int((len(content) - start) * kept)])
    assert predict(films, "out", quick, report=False).graded == 10
    assert [row["file"] for row in table("out")] == whole


@pytest.mark.slow
def test_a_killed_command_continues(run, phantoms, tmp_path):
    for copy in range(8):
        shutil.copytree(phantoms, tmp_path / f"films/{copy}")
    arguments = [
        "predict",
        str(tmp_path / "films"),
        "--output",
        str(tmp_path / "out"),
        "--bundle",
        str(run),
        "--no-locator",
    ]
    process = subprocess.Popen([SIAMGAP, *arguments])
    written = tmp_path / "out/predictions.csv"
    wait_for(lambda: written.exists() and len(written.read_text().splitlines()) > 5)
    process.send_signal(signal.SIGKILL)
    process.wait()
    early = written.read_text()
    assert len(early.splitlines()) < 8 * 38
    assert main(arguments) == 0
    assert written.read_text().startswith(early)
    assert len({row["file"] for row in table(tmp_path / "out")}) == len(table(tmp_path / "out")) == 8 * 38


def test_earlier_results_are_never_overwritten(quick, two_grade_run, films, tmp_path):
    written = predict(films, "out", quick, report=False).table
    with pytest.raises(UserError, match="differ in model"):
        predict(films, "out", Grader(two_grade_run, locate=False), report=False)
    with pytest.raises(UserError, match="differ in inputs"):
        predict("films/0", "out", quick, report=False)
    with pytest.raises(UserError, match="not an empty folder"):
        predict("films/0", "films/1", quick)
    written.write_text(edited := written.read_text().replace("graded", "checked"))
    with pytest.raises(UserError, match="has been edited"):
        predict(films, "out", quick, report=False)
    assert written.read_text() == edited


def test_shards_merge_into_the_whole(quick, films, tmp_path):
    predict(films, "whole", quick)
    for number in (1, 2, 3):
        predict(films, f"part{number}", quick, shard=(number, 3))
    assert main(["merge", "part1", "part2", "--output", "merged"]) == 1
    assert main(["merge", "part3", "part1", "part2", "--output", "merged"]) == 0
    assert [(it["file"], it["grade"]) for it in table("merged")] == [(it["file"], it["grade"]) for it in table("whole")]
    assert len(list(tmp_path.glob("merged/report_files/*"))) == len(list(tmp_path.glob("whole/report_files/*"))) == 30


def test_shards_of_a_folder_that_grew_merge_only_once_they_have_caught_up(quick, films, tmp_path):
    predict(films, "part1", quick, report=False, shard=(1, 2))
    shutil.copy(next(tmp_path.glob("films/1/*")), tmp_path / "films/0/0.png")
    predict(films, "part2", quick, report=False, shard=(2, 2))
    with pytest.raises(UserError, match="changed between the shards"):
        merge(["part1", "part2"], "merged")
    predict(films, "part1", quick, report=False, shard=(1, 2))
    merge(["part1", "part2"], "merged")
    assert [row["file"] for row in table("merged")] == sorted(map(str, Path("films").glob("*/*")))


def test_a_refused_file_is_read_again_once_it_is_mended(quick, films, tmp_path):
    (broken := tmp_path / "films/0/0.png").touch()
    assert counts(predict(films, "out", quick, report=False)) == (10, 1)
    earlier = table("out")[1:]
    shutil.copy(next(tmp_path.glob("films/1/*")), broken)
    assert counts(predict(films, "out", quick, report=False)) == (11, 0)
    assert table("out")[:-1] == earlier


def test_the_exit_status_tells_the_outcomes_apart_and_no_name_leaks(crops, tmp_path, capfd):
    knee, lateral = (save(dicom(grey(crops[0]), ViewPosition=view), tmp_path / view) for view in ("AP", "LL"))
    assert main(["predict", str(knee), "--output", str(tmp_path / "all")]) == 0
    assert main(["predict", str(knee), str(lateral), "--output", str(tmp_path / "some")]) == 3
    assert main(["predict", str(tmp_path / "nowhere"), "--output", str(tmp_path / "none")]) == 1
    written = b"".join(path.read_bytes() for path in tmp_path.glob("some/*.*"))
    assert not re.search(b"(?<!onve)rgen", written + "".join(capfd.readouterr()).encode())  # Jürgen, not convergence


def test_help_waits_for_no_large_library():
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run([SIAMGAP, "predict", "--help"], env=environment, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--output" in done.stdout and "monai_siamgap.cli" in imported
    assert not imported & {"monai", "torch", "mlflow", "onnxruntime", "pandas", "scipy", "numpy", "pydicom", "itk"}


def test_features_have_a_row_for_each_graded_row_and_follow_the_table(quick, films, tmp_path):
    (tmp_path / "films/0/0.png").touch()
    predict(films, "out", quick, report=False, features=True)
    next(tmp_path.glob("films/1/*")).rename("films/renamed.png")
    predict(films, "out", quick, report=False, features=True)
    features = torch.from_numpy(np.load("out/features.npy"))
    expected = probabilities(row for row in table("out") if row["status"] == "graded")
    assert features.shape == (10, 480)
    assert quick.bundle.network().forward_head(features).softmax(1).detach().numpy() == pytest.approx(
        expected, abs=1e-4
    )
