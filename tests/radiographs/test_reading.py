import io
import struct
import zlib
from pathlib import Path

import itk
import nibabel
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from monai_siamgap.anatomy.sides import knee_sides
from monai_siamgap.datasets.phantoms import draw_phantom
from monai_siamgap.errors import Refusal
from monai_siamgap.radiographs import Radiograph, read_radiograph
from monai_siamgap.radiographs.boxes import Box
from tests.radiographs.formats import FORMATS
from tests.support import dicom, save

PIXELS = draw_phantom(3, np.random.default_rng(0)).pixels[20:, :250]


def unit(pixels):
    return (pixels - pixels.min()) / np.ptp(pixels)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_picture(tmp_path, name):
    FORMATS[name](PIXELS, tmp_path / name)
    film = read_radiograph(tmp_path / name)
    assert film.pixels.shape == PIXELS.shape
    assert np.abs(unit(film.pixels) - unit(PIXELS)).mean() < (0.01 if "lossy" in name else 1e-5)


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
    [({}, 1), ({"PixelSpacing": [0, 0]}, 1), ({"PixelSpacing": "", "ImagerPixelSpacing": [0.2, 0.1]}, 2)],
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


def view_code(meaning):
    code = Dataset()
    code.CodeMeaning = meaning
    return [code]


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
        (lambda path: save(dicom(PIXELS, ViewCodeSequence=view_code("tangential")), path), "skyline view"),
    ],
)
def test_a_bad_file_is_refused_with_its_reason(tmp_path, write, reason):
    write(tmp_path / "file")
    with pytest.raises(Refusal, match=reason):
        read_radiograph(tmp_path / "file")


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
    ("name", "tags", "knees", "expected"),
    [
        ("9001695L.png", None, 1, [("L", "file name")]),
        ("right knee.nii.gz", None, 1, [("R", "file name")]),
        ("LeftKnee.png", None, 1, [("L", "file name")]),
        ("9001695_L_AP.png", None, 1, [("L", "file name")]),
        ("Smith John R.jpg", None, 1, [("", "")]),
        ("knee", {"ImageLaterality": "U", "Laterality": "L"}, 1, [("L", "DICOM tag")]),
        ("bright.png", None, 1, [("", "")]),
        ("left_and_right.png", None, 1, [("", "")]),
        ("smith_r_2020.png", None, 1, [("", "")]),
        ("1.2.840", {"ImageLaterality": "R", "Laterality": "L"}, 1, [("R", "DICOM tag")]),
        ("knee_L.dcm", {"Laterality": "R"}, 1, [("", "")]),
        ("knee_L.dcm", {"ImageLaterality": "B"}, 1, [("", "")]),
        ("knee_L.png", None, 2, [("R", "reading convention"), ("L", "reading convention")]),
        ("knees", {"PatientOrientation": ["R", "F"]}, 2, [("L", "DICOM tag"), ("R", "DICOM tag")]),
    ],
)
def test_the_side_is_never_a_guess(name, tags, knees, expected):
    film = Radiograph(PIXELS, header=tags and dicom(PIXELS, **tags))
    assert knee_sides(film, Path(name), [Box(0, 0, 99, 99), Box(120, 5, 219, 104)][:knees]) == expected
