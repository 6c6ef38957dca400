"""Results folders that release 0.1.0 wrote."""

import ast
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from monai_siamgap import Grader, UserError, predict
from monai_siamgap.prediction import merge
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.identity import key_of, stamp_of
from monai_siamgap.results.layout import JOURNAL
from monai_siamgap.results.migration import _CODES, upgrade_film
from tests.inference.support import snapshot
from tests.results.support import (
    counts,
    run_release,
    stored_format,
    with_new_columns,
    with_other_weights,
    without_grading,
)
from tests.support import read_rows

pytestmark = pytest.mark.slow
SCRIPT = """
from monai_siamgap import Grader, predict
grader = Grader(locate=False)
predict("films", "whole", grader)
for number in (1, 2):
    predict("films", f"part{number}", grader, shard=(number, 2))
"""
SCRIPT_0_2 = """
import sys
from monai_siamgap import Grader, predict
from monai_siamgap.inference.prediction import merge
predict("films", f"{sys.argv[1]}/continued", Grader(sys.argv[2], locate=False))
merge(["part1", "part2"], f"{sys.argv[1]}/merged")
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
    assert run_release(release_0_1, SCRIPT, folder) == 0
    assert stored_format(folder / "whole") == 1
    return folder


@pytest.fixture(scope="module")
def by_0_2(written, release_0_1, release_0_2, tmp_path_factory):
    """A folder that release 0.2.0 continued, and one that it merged from shards of format 1."""
    folder = tmp_path_factory.mktemp("format-1-to-2")
    shutil.copytree(written / "whole", folder / "continued")
    assert run_release(release_0_2, SCRIPT_0_2, written, folder, release_0_1 / "bundle") == 0
    assert stored_format(folder / "continued") == stored_format(folder / "merged") == 2
    return folder


@pytest.fixture(scope="module")
def own(release_0_1):
    return Grader(release_0_1 / "bundle", locate=False)


@pytest.fixture
def out(written, tmp_path, monkeypatch):
    monkeypatch.chdir(written)
    shutil.copytree("films", tmp_path / "films")
    stamps = list(map(stamp_of, sorted(Path("films").iterdir())))
    yield shutil.copytree("whole", tmp_path / "out")
    if list(map(stamp_of, sorted(Path("films").iterdir()))) == stamps:
        return
    shutil.rmtree("films")
    shutil.copytree(tmp_path / "films", "films")
    for journal in written.glob(f"*/{JOURNAL}"):  # as if written after the films were put back
        journal.touch()


def upgraded(count=4):
    codes = ("", "", "", "empty", "unsupported")
    rows = zip(read_rows("whole/predictions.csv"), codes, strict=True)
    return [row | {"reason_code": code} for row, code in rows][:count]


def table(folder):
    return [{name: row[name] for name in upgraded()[0]} for row in read_rows(folder / "predictions.csv")]


def is_blurred(folder):
    tops = [np.asarray(Image.open(path).convert("L"), float)[:60] for path in folder.glob("report_files/*")]
    return len(tops) == 9 and max(np.abs(np.diff(top)).max() for top in tops) < 8


def test_a_finished_folder_keeps_its_rows_and_gains_codes(own, out, monkeypatch):
    without_grading(own, monkeypatch)
    assert not is_blurred(out)
    assert predict("films", out, own).not_images == ("films/notes.txt",)
    assert table(out) == upgraded()
    results = ResultsFolder(out)
    assert (stored_format(out), results.request.model.version) == (3, own.pipeline.version)
    assert all(film.digest for film in results.stored_films()) and is_blurred(out)
    before = snapshot(out)
    predict("films", out, own)
    assert snapshot(out) == before


@pytest.mark.parametrize("name", ["continued", "merged"])
def test_a_folder_that_release_0_2_converted_opens_and_continues(own, by_0_2, out, name, monkeypatch):
    before = snapshot(folder := by_0_2 / name)
    assert all(film.digest for film in ResultsFolder(folder).films()) and snapshot(folder) == before
    assert counts(predict("films", folder, without_grading(own, monkeypatch))) == (3, 1)
    after = snapshot(folder)
    assert with_new_columns(before[Path("predictions.csv")]).startswith(after[Path("predictions.csv")])
    assert table(folder) == upgraded()
    assert all(after[path] == content for path, content in before.items() if path.suffix == ".jpg")
    results = ResultsFolder(folder)
    assert (stored_format(folder), results.request.model) == (3, own.pipeline.model)
    assert all(film.digest for film in results.stored_films())


def test_old_rows_gain_the_second_look(written):
    _, graded, *_, refused = map(json.loads, (written / "whole" / JOURNAL).read_bytes().splitlines())
    rows = [graded["rows"][0] | {"grade": 2, "p_kl2": p} for p in (0.6, 0.8)] + refused["rows"]
    assert [knee.second_look for knee in upgrade_film(graded | {"rows": rows}, 0).knees] == [True, False, False]


def test_a_folder_killed_in_a_line_or_in_a_picture_continues(own, out):
    (out / ".finished").unlink()
    for name, whole in ((JOURNAL, 3), ("predictions.csv", 2)):
        lines = (out / name).read_bytes().splitlines(keepends=True)
        (out / name).write_bytes(b"".join(lines[:whole]) + lines[whole][:20])
    os.truncate(out / f"report_files/{key_of('films/b.bmp')}-0.jpg", 2000)
    assert counts(predict("films", out, own)) == (3, 1)
    assert table(out)[0] == upgraded()[0]
    assert is_blurred(out)


def test_an_edited_table_and_another_model_are_refused(own, out, tmp_path):
    (out / "predictions.csv").write_bytes((out / "predictions.csv").read_bytes().replace(b"graded", b"checked"))
    before = snapshot(out)
    with pytest.raises(UserError, match="has been edited"):
        predict("films", out, own)
    own.bundle.copy_to(tmp_path / "other")
    other = Grader(with_other_weights(tmp_path / "other"), locate=False)
    with pytest.raises(UserError, match=r"give the bundle of model 0\.1\.0\+"):
        predict("films", out, other)
    assert snapshot(out) == before


def test_shards_merge_whether_or_not_they_were_continued(own, out, tmp_path):
    before = snapshot(Path("part2"))
    merge(["part1", "part2"], tmp_path / "old")
    assert table(tmp_path / "old") == upgraded(5) and is_blurred(tmp_path / "old")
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
