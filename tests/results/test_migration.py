"""Results folders that release 0.1.0 wrote."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from monai_siamgap.results.format_1 import upgrade_entry
from PIL import Image

from monai_siamgap import Bundle, Grader, UserError, predict
from monai_siamgap.prediction.predicting import merge
from monai_siamgap.results.identity import key_of
from monai_siamgap.results.journal import read_journal
from monai_siamgap.results.layout import JOURNAL
from monai_siamgap.results.migration import _CODES
from tests.inference.support import snapshot
from tests.support import read_rows

pytestmark = pytest.mark.slow
SCRIPT = """
from monai_siamgap import Grader, predict
grader = Grader(locate=False)
predict("films", "whole", grader)
for number in (1, 2):
    predict("films", f"part{number}", grader, shard=(number, 2))
"""


@pytest.fixture(scope="module")
def written(release_0_1, crops, tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    (folder / "films").mkdir()
    for name, crop in zip("abc", crops[::4], strict=True):
        Image.open(crop).save(folder / f"films/{name}.bmp")
        os.utime(folder / f"films/{name}.bmp", (1e9, 1e9 + (name == "a")))
    (folder / "films/empty.png").touch()
    (folder / "films/notes.txt").write_text("notes")
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=folder, env=os.environ | {"PYTHONPATH": release_0_1}, check=True)
    assert b'"format": 1' in (folder / "whole" / JOURNAL).read_bytes()
    return folder


@pytest.fixture(scope="module")
def own(release_0_1):
    return Grader(release_0_1 / "bundle", locate=False)


@pytest.fixture
def out(written, tmp_path, monkeypatch):
    monkeypatch.chdir(written)
    shutil.copytree("films", tmp_path / "films")
    yield shutil.copytree("whole", tmp_path / "out")
    shutil.rmtree("films")
    shutil.copytree(tmp_path / "films", "films")
    for journal in written.glob(f"*/{JOURNAL}"):  # as if written after the films were put back
        journal.touch()


def upgraded(count=4):
    codes = ("", "", "", "empty", "unsupported")
    return [row | {"reason_code": it} for row, it in zip(read_rows("whole/predictions.csv"), codes, strict=True)][
        :count
    ]


def table(folder):
    return [{name: row[name] for name in upgraded()[0]} for row in read_rows(folder / "predictions.csv")]


def is_veiled(folder):
    tops = [np.asarray(Image.open(path).convert("L"), float)[:60] for path in folder.glob("report_files/*")]
    return len(tops) == 9 and max(np.abs(np.diff(top)).max() for top in tops) < 8


def test_a_finished_folder_keeps_its_rows_and_gains_codes(own, out, monkeypatch):
    monkeypatch.setattr(own, "read", lambda files, _: iter(files))  # no file may be graded again
    assert not is_veiled(out)
    assert predict("films", out, own).not_images == ("films/notes.txt",)
    assert table(out) == upgraded()
    request, *entries = read_journal(out)
    assert (request["format"], request["model"]) == (2, own.bundle.version)
    assert all(entry["digest"] for entry in entries) and is_veiled(out)
    before = snapshot(out)
    predict("films", out, own)
    assert snapshot(out) == before


def test_old_rows_gain_the_second_look():
    rows = [{"reason": "", "grade": 2, "p_kl2": p} for p in (0.6, 0.8)] + [{"reason": "no permission", "grade": None}]
    assert [row["second_look"] for row in upgrade_entry({"rows": rows}, 0)["rows"]] == [1, 0, 0]


def test_a_folder_killed_in_a_line_or_in_a_picture_continues(own, out):
    (out / ".finished").unlink()
    for name, whole in ((JOURNAL, 3), ("predictions.csv", 2)):
        lines = (out / name).read_bytes().splitlines(keepends=True)
        (out / name).write_bytes(b"".join(lines[:whole]) + lines[whole][:20])
    os.truncate(out / f"report_files/{key_of('films/b.bmp')}-0.jpg", 2000)
    assert predict("films", out, own)[:2] == (3, 1)
    assert table(out)[0] == upgraded()[0]
    assert is_veiled(out)


def test_an_edited_table_and_another_model_are_refused(own, out, tmp_path):
    (out / "predictions.csv").write_bytes((out / "predictions.csv").read_bytes().replace(b"graded", b"checked"))
    before = snapshot(out)
    with pytest.raises(UserError, match="has been edited"):
        predict("films", out, own)
    own.bundle.copy_to(tmp_path / "other")
    other = Grader(tmp_path / "other", locate=False)
    Bundle(tmp_path / "other").weights.write_bytes(b"other weights")
    with pytest.raises(UserError, match=r"give the bundle of model 0\.1\.0\+"):
        predict("films", out, other)
    assert snapshot(out) == before


def test_shards_merge_whether_or_not_they_were_continued(own, out, tmp_path):
    before = snapshot(Path("part2"))
    merge(["part1", "part2"], tmp_path / "old")
    assert table(tmp_path / "old") == upgraded(5) and is_veiled(tmp_path / "old")
    predict("films", tmp_path / "old", own)
    predict("films", first := shutil.copytree("part1", tmp_path / "part1"), own, shard=(1, 2))
    merge([first, "part2"], tmp_path / "mixed")
    assert table(tmp_path / "old") == table(tmp_path / "mixed") == upgraded()
    assert snapshot(Path("part2")) == before


def test_every_reason_of_the_release_has_a_code(release_0_1):
    source = "".join(path.read_text() for path in release_0_1.glob("monai_siamgap/[rf]*/*.py") if path.stem != "hosted")
    found = re.findall(r'(?:Refusal\(|\.reason = |^(?:NO_KNEE|REPLACED|CUT_OFF|TOO_\w+) = )f?(".*?")', source, re.M)
    assert len(found) == 22
    assert all(ast.literal_eval(reason).startswith(tuple(_CODES)) for reason in found)


def test_files_renamed_or_swapped_before_the_upgrade_are_noticed(own, out):
    Path("films/a.bmp").rename("films/z.bmp")
    shutil.copy2("films/c.bmp", "films/b.bmp")
    predict("films", out, own)
    grades = {Path(row["file"]).stem: row["grade"] for row in table(out)}
    a, b, c, _ = (row["grade"] for row in upgraded())
    assert b != c and grades == {"z": a, "b": c, "c": c, "empty": ""}
