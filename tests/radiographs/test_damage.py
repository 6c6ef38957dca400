"""A bad file is refused, and nothing else is."""

import resource
import struct
from contextlib import contextmanager
from pathlib import Path
from random import Random

import imagecodecs
import nibabel
import numpy as np
import pytest

from monai_siamgap.demo import mean_knee
from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.radiographs import read_radiograph
from monai_siamgap.radiographs.film_tags import FilmTags
from tests.radiographs.corruption import with_odd_bytes, with_odd_tags
from tests.radiographs.formats import FORMATS, pillow
from tests.support import dicom, needs, save

PIXELS = mean_knee(2)[100:228:2, 80:224:2].copy()
PICTURES = {name: write for name, write in FORMATS.items() if name.endswith((".png", ".jpg", ".tif", ".webp"))} | {
    "lzw.tif": pillow(compression="tiff_lzw"),
    "progressive.jpg": pillow(progressive=True),
    "lossy.webp": pillow(),
}


def outcome(path):
    """A file's pixels or its reason's code. Any other error would keep a cohort's run from ever finishing."""
    FilmTags.read(path)
    try:
        return read_radiograph(path).pixels
    except Refusal as refusal:
        return refusal.code


@pytest.mark.parametrize("name", PICTURES)
def test_a_picture_cut_short_at_any_length_is_damaged_unless_it_has_all_its_pixels(tmp_path, name):
    PICTURES[name](PIXELS, path := tmp_path / name)
    content, whole = path.read_bytes(), outcome(path)
    size = len(content)
    for length in (*range(1, 160), *range(160, size, size // 40), *range(size - 160, size)):
        path.write_bytes(content[:length])
        found = outcome(path)
        assert found is ReasonCode.DAMAGED or np.array_equal(found, whole), (length, size, found)


@pytest.mark.parametrize(
    "content",
    [
        imagecodecs.jpeg8_encode(PIXELS.astype("u2") * 16, bitspersample=12),
        imagecodecs.tiff_encode(PIXELS.astype("f8")),
        b"RIFF\x24\0\0\0WAVEfmt " + bytes(28),
        b"Ill",
    ],
    ids=["12-bit JPEG", "64-bit TIFF", "sound", "word"],
)
def test_a_whole_file_of_another_kind_is_not_called_damaged(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    assert outcome(tmp_path / "file") is ReasonCode.UNSUPPORTED


@pytest.mark.parametrize("name", FORMATS | PICTURES)
def test_a_file_with_odd_bytes_is_read_or_refused(tmp_path, name):
    (FORMATS | PICTURES)[name](PIXELS, path := tmp_path / name)
    content, random = path.read_bytes(), Random(name)
    for _ in range(12):
        path.write_bytes(with_odd_bytes(content, random))
        outcome(path)


@pytest.mark.filterwarnings("ignore")
def test_a_file_with_odd_tags_is_read_or_refused(tmp_path):
    for seed in range(400):
        (tmp_path / "knee").write_bytes(with_odd_tags(PIXELS, Random(seed)))
        outcome(tmp_path / "knee")


def test_a_slice_with_an_axis_of_no_length_is_damaged(tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.zeros((70, 70, 0), "f"), np.eye(4)), tmp_path / "knee.nii")
    assert outcome(tmp_path / "knee.nii") is ReasonCode.DAMAGED


@contextmanager
def little_memory():
    """A gigabyte more than the process has, as under a cluster's limit."""
    status = Path("/proc/self/statm")
    needs(status.exists(), "Linux")
    used, limits = int(status.read_text().split()[0]) * resource.getpagesize(), resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


@pytest.mark.parametrize(
    ("name", "mark", "offset", "code"),
    [
        ("rgb.dcm", b"\xe0\x7f\x10\0", 8, ReasonCode.DAMAGED),
        ("no-preamble", b"\xe0\x7f\x10\0", 4, ReasonCode.DAMAGED),
        ("plain.png", b"IDAT", -4, ReasonCode.DAMAGED),
        ("jpeg-lossy.dcm", b"\xff\xc0", 5, ReasonCode.TOO_LARGE),
        ("jpeg-ls.dcm", b"\xff\xf7", 5, ReasonCode.TOO_LARGE),
    ],
)
def test_a_damaged_length_is_not_taken_for_a_lack_of_memory(tmp_path, name, mark, offset, code):
    FORMATS[name](PIXELS, path := tmp_path / name)
    content = path.read_bytes()
    at = content.index(mark) + offset
    path.write_bytes(content[:at] + b"\xf0" * 4 + content[at + 4 : -100 if code is ReasonCode.DAMAGED else None])
    with little_memory():
        assert outcome(path) is code


def test_an_empty_tag_of_an_unknown_kind_counts_as_absent(tmp_path):
    content = save(dicom(PIXELS, PatientID=""), path := tmp_path / "knee").read_bytes()
    path.write_bytes(content.replace(b"\x10\0\x20\0LO", b"\x10\0\x20\0LX"))
    assert path.read_bytes() != content and FilmTags.read(path).date == "2024-02-29"
    assert np.array_equal(outcome(path), PIXELS - PIXELS.min())


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("itk.mha", b"NDims = 2", b"NDims =92"),
        ("itk.mha", b"NDims = 2", b"NDims =-2"),
        ("rgb-rle.dcm", struct.pack("<2I", 3, 64), struct.pack("<2I", 3, 2**32 - 1)),
    ],
)
def test_a_header_on_which_its_decoder_would_crash_is_damaged(tmp_path, name, good, bad):
    FORMATS[name](PIXELS, path := tmp_path / name)
    path.write_bytes(path.read_bytes().replace(good, bad))
    assert outcome(path) is ReasonCode.DAMAGED
