import io
import os
import struct
import subprocess
import zlib

import itk
import nibabel
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate
from pydicom.tag import Tag

from monai_siamgap.datasets.phantoms import draw_phantom
from monai_siamgap.errors import Refusal
from monai_siamgap.radiographs import Radiograph, read_radiograph
from monai_siamgap.records.boxes import Box
from tests.radiographs.formats import FORMATS, encoded, item
from tests.support import dicom, needs, save

PIXELS = draw_phantom(3, np.random.default_rng(0)).pixels[20:, :250]


def unit(pixels):
    return (pixels - pixels.min()) / np.ptp(pixels)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_picture(tmp_path, name):
    FORMATS[name](PIXELS, tmp_path / name)
    film = read_radiograph(tmp_path / name)
    assert film.pixels.shape == PIXELS.shape
    assert np.abs(unit(film.pixels) - unit(PIXELS)).mean() < (
        0.01 if "lossy" in name else 1e-3 if "rounded" in name else 1e-5
    )


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize(
    ("arrange", "direction"),
    [
        (lambda it: it[None, ::-1, ::-1], np.diag([-1.0, -1, 1])),
        (lambda it: it.T[None], np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])),
        (lambda it: it[::-1, None], np.eye(3)),  # coronal: the third axis runs to the head
    ],
)
def test_a_slice_is_turned_by_its_directions(tmp_path, suffix, arrange, direction):
    image = itk.image_from_array(arrange(PIXELS).copy())
    image.SetDirection(itk.matrix_from_array(direction))
    itk.imwrite(image, str(tmp_path / f"knee{suffix}"))
    assert np.array_equal(read_radiograph(tmp_path / f"knee{suffix}").pixels, PIXELS)


@pytest.mark.parametrize(
    ("tags", "aspect"),
    [
        ({}, 1),
        ({"NominalScannedPixelSpacing": [0.1, 0.2]}, 0.5),
        ({"PixelAspectRatio": [3, 2]}, 1.5),
        ({"PixelSpacing": [0.1, 0.2], "PatientOrientation": ["F", "R"]}, 2),
        ({"PixelSpacing": [0, 0]}, 1),
        ({"PixelSpacing": "", "ImagerPixelSpacing": [0.2, 0.1]}, 2),
    ],
)
def test_spacing_may_be_missing_or_zero(tmp_path, tags, aspect):
    assert read_radiograph(save(dicom(PIXELS, **tags), tmp_path / "knee")).aspect == aspect


def test_the_real_compressed_films_decode_alike(data):
    first, *others = (unit(read_radiograph(path).pixels) for path in sorted(data.glob("not-knees/RG3*")))
    assert len(others) == 3
    assert all(np.abs(first - other).mean() < 0.01 for other in others)


def png_that_claims(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
        + chunk(b"IDAT", b"")
    )


def viewed(**code):
    return lambda path: save(dicom(PIXELS, ViewCodeSequence=item(**code)), path)


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_text("a note"), "not a readable image"),
        (lambda path: path.write_bytes(png_that_claims(10_001, 10_000)), "100 megapixels"),
        (lambda path: path.write_bytes(png_that_claims(90_000, 90_000)), "100 megapixels"),
        (lambda path: save(dicom(PIXELS, Rows=20_000, Columns=20_000), path), "100 megapixels"),
        (lambda path: Image.fromarray(PIXELS[:40]).save(path, "PNG"), "too small"),
        (lambda path: Image.new("L", (99, 99), 7).save(path, "PNG"), "blank"),
        (lambda path: Image.fromarray(np.where(PIXELS > 99, np.nan, 1).astype("f")).save(path, "TIFF"), "not finite"),
        (lambda path: save(dicom(np.stack([PIXELS] * 2)), path), "several slices"),
        (lambda path: save(dicom(PIXELS, Modality="CT"), path), "modality is CT"),
        (lambda path: save(dicom(PIXELS, Modality="MR"), path), "modality is MR"),
        (lambda path: save(dicom(PIXELS, ViewPosition="LL"), path), "lateral view"),
        (viewed(CodeMeaning="tangential"), "skyline view"),
        (viewed(CodeValue="399067008", CodingSchemeDesignator="SCT", CodeMeaning="seitlich"), "lateral view"),
        (viewed(CodeValue="R-40782", CodingSchemeDesignator="SRT", CodeMeaning="schräg"), "oblique view"),
        (lambda path: save(dicom(PIXELS, PatientOrientation=["A", "F"]), path), "lateral view"),
        (lambda path: save(dicom(PIXELS, PatientOrientation=["L", "P"]), path), "skyline view"),
        (lambda path: path.write_bytes(b"PK\3\4" + bytes(99)), "unpack it"),
        (lambda path: path.write_bytes(b"%PDF-1.7"), "a document"),
        (lambda path: encoded(uid.MPEG2MPML, bytes)(PIXELS, path), "transfer syntax .MPEG2"),
        (lambda path: save(dicom(PIXELS, ModalityLUTSequence=item(LUTExplanation="")), path), "LUT is malformed"),
    ],
)
def test_a_bad_file_is_refused_with_its_reason(tmp_path, write, reason):
    write(tmp_path / "file")
    with pytest.raises(Refusal, match=reason):
        read_radiograph(tmp_path / "file")


def test_a_frontal_code_counts_whatever_its_meaning_says(tmp_path):
    viewed(CodeValue="399348003", CodingSchemeDesignator="SCT", CodeMeaning="AP, axial load")(tmp_path / "knee")
    assert read_radiograph(tmp_path / "knee").pixels.shape == PIXELS.shape


def test_a_volume_is_refused(tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.zeros((70, 70, 3), "f"), np.eye(4)), tmp_path / "knee.nii")
    with pytest.raises(Refusal, match="several slices"):
        read_radiograph(tmp_path / "knee.nii")


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("kept", [0.01, 0.6])
def test_a_file_cut_short_is_refused(tmp_path, name, kept):
    FORMATS[name](PIXELS, path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(Refusal):
        read_radiograph(path)


def test_a_broken_jpeg_inside_whole_dicom_is_refused(tmp_path):
    Image.fromarray(PIXELS).save(stream := io.BytesIO(), "JPEG")
    for syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLosslessSV1):
        for content in (stream.getvalue()[:3000], b"no picture" * 99):
            dataset = dicom(PIXELS, PixelData=encapsulate([content]))
            dataset.file_meta.TransferSyntaxUID = syntax
            with pytest.raises(Refusal):
                read_radiograph(save(dataset, tmp_path / "knee"))


@pytest.mark.parametrize(
    ("tag", "vr", "value"),
    [
        ("PixelSpacing", "DS", b"0,143\\0,143 "),
        ("PixelSpacing", "DS", b"none"),
        ("RescaleSlope", "DS", b"1,0 "),
        ("NumberOfFrames", "IS", b"1A"),
        ("ExposureTimeInms", "FD", b"12.5"),
        ("ViewCodeSequence", "LO", b"AP"),
        ("VOILUTSequence", "OB", b"1234"),
        ("ImageOrientationPatient", "DS", b"1\\0\\0 "),
        ("PatientOrientation", "CS", b"L\\L "),
        ("PixelPaddingValue", "UL", b"123456"),
        ("Modality", "CS", b"DX\\CR "),
    ],
)
def test_a_malformed_tag_that_the_pixels_do_not_need_changes_nothing(tmp_path, tag, vr, value):
    dataset = pydicom.dcmread(save(dicom(PIXELS), tmp_path / "knee"))
    dataset[tag] = RawDataElement(Tag(tag), vr, len(value), value, 0, False, True)
    dataset.save_as(tmp_path / "knee")
    film = read_radiograph(tmp_path / "knee")
    assert np.array_equal(film.pixels, PIXELS - PIXELS.min())
    assert film.aspect == 1


def test_padding_and_shutters_are_black_and_outside_the_frame(tmp_path):
    stored = np.pad(PIXELS.astype(np.int16), ((5, 10), (15, 20)), constant_values=999)
    stored[100:110, 100:110] = 999  # metal
    padded = dicom(stored)
    padded.add_new("PixelPaddingValue", "SS", 999)
    edges = {"LeftVertical": 16, "RightVertical": 265, "UpperHorizontal": 6, "LowerHorizontal": 284}
    shuttered = dicom(stored, ShutterShape="RECTANGULAR", **{f"Shutter{it}Edge": at for it, at in edges.items()})
    for dataset in (padded, shuttered):
        film = read_radiograph(save(dataset, tmp_path / "knee"))
        assert film.frame == (15, 5, 265, 284)
        assert film.pixels[0, 0] == 0 and film.pixels[105, 105] == 999 - int(PIXELS.min())
    circle = {"CenterOfCircularShutter": [140, 120], "RadiusOfCircularShutter": 100}
    triangle = {"VerticesOfThePolygonalShutter": [1, 1, 1, 285, 294, 1]}
    film = read_radiograph(
        save(dicom(stored, ShutterShape=["CIRCULAR", "POLYGONAL"], **circle, **triangle), tmp_path / "knee")
    )
    assert (film.pixels[[45, 200, 105], [25, 170, 105]] > 0).tolist() == [False, False, True]


@given(st.integers(0, 3), st.integers(0, 3))
def test_a_box_on_a_turned_film_is_found_again_in_the_file(first, second):
    film, box = Radiograph(PIXELS.astype("f")).turned(first).turned(second), Box(10, 20, 50, 90)
    assert np.array_equal(np.rot90(film.as_stored(box).of(PIXELS), film.turns), box.of(film.pixels))


@pytest.mark.slow
def test_monai_labels_environment_reads_every_format_alike(tmp_path):
    python = needs(os.environ.get("SIAMGAP_LABEL_PYTHON"), "SIAMGAP_LABEL_PYTHON, a Python with MONAI Label")
    for name, write in FORMATS.items():
        write(PIXELS, tmp_path / name)
    script = "import sys, numpy; from monai_siamgap.radiographs import read_radiograph as read; "
    script += "numpy.savez('read.npz', **{name: read(name).pixels for name in sys.argv[1:]})"
    subprocess.run([python, "-c", script, *FORMATS], cwd=tmp_path, check=True)
    for name, pixels in np.load(tmp_path / "read.npz").items():
        assert unit(pixels) == pytest.approx(unit(read_radiograph(tmp_path / name).pixels), abs=1e-5), name
