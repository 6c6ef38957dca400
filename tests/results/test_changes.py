"""A results folder follows its input."""

import hashlib
import os
import resource
import shutil
from pathlib import Path

import pytest
from PIL import Image

from monai_siamgap import Bundle, Grader, UserError, predict
from monai_siamgap.bundles.migration import LOCATOR
from monai_siamgap.prediction import merge
from monai_siamgap.results import ResultsFolder, changes, identity
from monai_siamgap.results.identity import content_of, key_of
from tests.inference.support import snapshot
from tests.results.support import counts, with_other_step
from tests.support import dicom, grey, read_rows, save


@pytest.fixture(scope="module")
def quick():
    return Grader(locate=False)


@pytest.fixture
def films(crops, tmp_path, monkeypatch):
    """Three DICOM files of one size and time."""
    monkeypatch.chdir(tmp_path)
    for name, crop in zip(("Doe_1R", "b", "c"), crops[::4], strict=True):
        source = dicom(grey(crop), **{f"{it}InstanceUID": "1.2.3" for it in ("Study", "Series", "SOP")})
        os.utime(save(source, Path("films", f"{name}.dcm")), (1e9, 1e9))
    return Path("films")


def rows(folder="out"):
    table = read_rows(f"{folder}/predictions.csv")
    assert len({row["file"] for row in table}) == len(table)
    return {Path(row["file"]).stem: row for row in table}


def traces(folder, file):
    words = (file.stem.encode(), key_of(file).encode())
    return [it for it, content in snapshot(Path(folder)).items() if any(w in bytes(it) + content for w in words)]


def test_the_same_bytes_sent_again_change_nothing(quick, films):
    predict(films, "out", quick, dicom=True)
    before = snapshot(Path("out"))
    shutil.copyfile(films / "b.dcm", "sent")
    Path("sent").replace(films / "b.dcm")
    predict(films, "out", quick, dicom=True)
    assert snapshot(Path("out")) == before
    assert ResultsFolder(Path("out")).films()[1].digest == hashlib.sha256((films / "b.dcm").read_bytes()).hexdigest()


@pytest.mark.parametrize("settled_ns", [0, 10**12])
def test_a_file_overwritten_with_its_size_and_time_is_graded_again(quick, films, monkeypatch, settled_ns):
    monkeypatch.setattr(identity, "_SETTLED_NS", settled_ns)
    predict(films, "out", quick, report=False)
    before, stamp = rows(), identity.stamp_of(films / "b.dcm")
    shutil.copy2(films / "c.dcm", films / "b.dcm")
    assert identity.stamp_of(films / "b.dcm")[:2] == stamp[:2]
    predict(films, "out", quick, report=False)
    assert rows()["b"]["grade"] == rows()["c"]["grade"] == before["c"]["grade"] != before["b"]["grade"]


def test_untouched_files_are_not_read_again(quick, films, monkeypatch):
    monkeypatch.setattr(identity, "_is_reliable", lambda _: True)
    predict(films, "out", quick, report=False)
    monkeypatch.setattr(changes, "content_of", pytest.fail)
    assert predict(films, "out", quick, report=False).graded == 3


def test_a_changed_file_loses_its_pictures_and_dicom_results(quick, films):
    predict(films, "out", quick, dicom=True)
    (films / "b.dcm").write_bytes(b"")
    assert counts(predict(films, "out", quick, dicom=True)) == (2, 1)
    assert not list(Path("out").glob(f"*/{key_of(films / 'b.dcm')}*"))
    assert len(list(Path("out").glob("*/*"))) == 10


def test_a_renamed_file_has_one_row_and_its_old_name_is_nowhere(quick, films):
    predict(films, "out", quick, dicom=True)
    (films / "moved").mkdir()
    (films / "Doe_1R.dcm").rename(films / "moved/1L.dcm")
    predict(films, "out", quick, dicom=True)
    assert {name: row["side"] for name, row in rows().items()} == {"b": "", "c": "", "1L": "L"}
    assert traces("out", films / "Doe_1R.dcm") == []
    assert len(list(Path("out").glob("*/*"))) == 15


def test_copies_and_deleted_files_keep_their_rows(quick, films):
    predict(films, "out", quick, report=False)
    shutil.copy(films / "b.dcm", films / "copy.dcm")
    for deleted in ("c.dcm", "b.dcm"):
        (films / deleted).unlink()
        predict(films, "out", quick, report=False)
        assert list(rows()) == ["Doe_1R", "b", "c", "copy"]


def test_a_merge_follows_its_shards(quick, films):
    def catch_up():
        for number in (1, 2):
            predict(films, f"part{number}", quick, shard=(number, 2))
        return merge(["part1", "part2"], "out")

    (films / "a.txt").write_text("notes")
    catch_up()
    before = rows()
    (films / "Doe_1R.dcm").rename(films / "z.dcm")
    (films / "c.dcm").unlink()
    save(dicom(255 * (grey(Image.linear_gradient("L")) > 99).astype("u1"), Modality="CT"), films / "b.dcm")
    summary = catch_up()
    assert (*counts(summary), summary.not_images) == (2, 1, ("films/a.txt",))
    assert (set(rows()), rows()["c"]) == ({"b", "c", "z"}, before["c"])
    assert not any(traces(folder, films / "Doe_1R.dcm") for folder in ("part1", "part2", "out"))
    assert len(list(Path("out").glob("*/*"))) == 6


def test_a_film_among_results_is_graded_or_mentioned(quick, films, caplog):
    predict(films, "films/out", quick, dicom=True)
    shutil.copy(films / "b.dcm", "films/out/dicom/late.dcm")
    assert counts(predict(films, "films/out", quick, dicom=True)) == (4, 0)
    assert counts(predict(films, "out", quick, report=False)) == (4, 0)
    assert "Not graded" not in caplog.text
    shutil.copy(films / "b.dcm", "out")
    predict(films, "out", quick, report=False)
    assert "Not graded: 1 files that were put into the output folder" in caplog.text


def test_a_detached_header_is_known_by_its_pixels(tmp_path):
    def digest(name, pixels):
        (tmp_path / f"{name}.raw").write_bytes(pixels)
        (tmp_path / f"{name}.mhd").write_text(f"NDims = 2\nElementDataFile = {name}.raw\n")
        return content_of(tmp_path / f"{name}.mhd").digest

    assert digest("a", b"1") == digest("b", b"1") != digest("b", b"2")


@pytest.mark.parametrize("room", [1_000, 9_000, 100_000])
def test_a_run_that_filled_the_disk_continues(quick, films, room):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            predict(films, "out", quick, dicom=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    summary = predict(films, "out", quick, dicom=True)
    assert (summary.graded, summary.unwritten, len(list(Path("out").glob("*/*")))) == (3, (), 15)
    for path in Path("out/report_files").iterdir():
        Image.open(path).load()


def test_a_version_covers_the_graders_weights_and_what_the_pipeline_says(quick, films):
    predict(films, "out", quick, report=False)
    Bundle().copy_to(Path("model"))
    config, versions = Path("model/configs/inference.yaml"), [Bundle().version]
    config.write_bytes(b"# A remark\r\n" + config.read_bytes().replace(b"\n", b"\r\n"))
    assert Bundle("model").version == versions[0]
    with_other_step("model")
    versions.append(Bundle("model").version)
    with pytest.raises(UserError, match="differ in model"):
        predict(films, "out", Grader("model", locate=False), report=False)
    for path in (Bundle("model").model_file(LOCATOR), Bundle("model").weights):
        path.write_bytes(path.read_bytes() + b"more")
        versions.append(Bundle("model").version)
    assert len(set(versions)) == 4
