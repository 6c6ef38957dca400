"""A fault of the machine's or of the package's is not the film's."""

import errno
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image

from monai_siamgap import predict
from monai_siamgap.cli import main
from monai_siamgap.radiographs import bitmaps, decoding, dicom, slices
from monai_siamgap.radiographs.damage import BoundedFile
from monai_siamgap.results import ResultsFolder
from tests import support
from tests.results.support import counts
from tests.support import grey, read_rows, save


def missing_library(patch):
    patch.setitem(sys.modules, "nibabel", None)


def failing_disk(name, after):
    def cause(patch):
        read = BoundedFile.read

        def failing(stream, size=-1):
            if Path(stream.name).name == name and stream.tell() + size > after:
                raise OSError(errno.EIO, "Input/output error")
            return read(stream, size)

        patch.setattr(BoundedFile, "read", failing)

    return cause


def bug(module, function):
    def faulty(*_, **__):
        raise TypeError("a bug that quotes Jane Doe")

    return lambda patch: patch.setattr(module, function, faulty)


FAULTS = {
    "a missing library": ("b.nii", ImportError, missing_library),
    "a disk's error at once": ("b.nii", OSError, failing_disk("b.nii", 0)),
    "a disk's error in DICOM's pixels": ("c.dcm", OSError, failing_disk("c.dcm", 5000)),
    "a disk's error in a PNG's pixels": ("d.png", OSError, failing_disk("d.png", 5000)),
    "a bug in a slice's orientation": ("b.nii", TypeError, bug(slices, "_orient")),
    "a bug in DICOM's bits": ("c.dcm", TypeError, bug(decoding, "_significant_bits")),
    "a bug in DICOM's greys": ("c.dcm", TypeError, bug(dicom, "to_presentation")),
    "a bug in a PNG's greys": ("d.png", TypeError, bug(bitmaps, "to_grey")),
}


@pytest.fixture
def films(crops, tmp_path, monkeypatch):
    """A damaged file and three good ones, so small that they are read as one batch."""
    monkeypatch.chdir(tmp_path)
    pixels = grey(crops[0])
    save(support.dicom(pixels), Path("films/c.dcm"))
    nibabel.save(nibabel.Nifti1Image(pixels[::-1, ::-1].T[..., None], np.eye(4)), "films/b.nii")
    Image.fromarray(pixels).save("films/d.png")
    Path("films/a.png").write_bytes(Path("films/d.png").read_bytes()[:9000])
    return Path("films")


def codes():
    return {Path(row["file"]).name: row["reason_code"] for row in read_rows("out/predictions.csv")}


@pytest.mark.parametrize(("name", "kind", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_fault_surfaces_and_leaves_no_row_until_the_next_run(grader, films, caplog, name, kind, cause):
    whole = {"a.png": "damaged", "b.nii": "", "c.dcm": "", "d.png": ""}
    with pytest.MonkeyPatch.context() as patch:
        cause(patch)
        with pytest.raises(kind):
            grader(films / name)
        with pytest.raises(kind):
            list(grader.read(sorted(films.iterdir())))
        with pytest.raises(kind):
            predict(films, "out", grader, report=False)
    assert codes() == {other: code for other, code in whole.items() if other != name}
    assert f"{films / name} has no row yet" in caplog.text and "Jane Doe" not in caplog.text
    assert not ResultsFolder(Path("out")).is_finished
    assert counts(predict(films, "out", grader, report=False)) == (3, 1)
    assert codes() == whole and ResultsFolder(Path("out")).is_finished


def test_the_command_names_a_disks_error_and_fails(films, monkeypatch, capsys):
    failing_disk("c.dcm", 0)(monkeypatch)
    assert main(["predict", "films", "--output", "out", "--no-report"]) == 1
    assert "Input/output error" in capsys.readouterr().err
    assert list(codes()) == ["a.png", "b.nii", "d.png"]


def test_an_error_that_the_caller_is_handling_does_not_hide_damage(grader, films):
    try:
        raise ImportError
    except ImportError:
        assert grader(films / "a.png")[0].reason_code == "damaged"
