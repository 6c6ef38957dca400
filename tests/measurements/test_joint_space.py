import subprocess
import sys

import nibabel
import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from monai_siamgap import Bundle, Grader
from monai_siamgap.anatomy.outliner import Outliner
from monai_siamgap.bundles.migration import JOINT_SPACE
from monai_siamgap.measurements.joint_space import JointSpaceWidth
from scripts.measure_joint_space import against_experts, phantom_widths
from tests.support import ROOT, dicom, grey, rows_by, save, two_knees


@pytest.fixture(scope="module")
def unlocated():
    return Grader(locate=False)


def widths(row):
    return [row[column.name] for column in JointSpaceWidth.info.shown_columns]


def test_the_outlines_agree_with_the_experts(grader, data):
    dice, error, _ = (figure["value"] for _, figure in against_experts(grader, data))
    assert dice >= 0.85
    assert error <= 2


def test_phantoms_with_oblong_pixels_are_measured_within_a_fifth_of_a_millimetre(unlocated, tmp_path):
    truths, measured = phantom_widths(unlocated, tmp_path, 12)
    assert measured == pytest.approx(truths, abs=0.2)
    assert Bundle().model_file(JOINT_SPACE).stat().st_size < 3e6


def test_mirroring_keeps_the_compartments_even_under_a_wrong_name(grader, unlocated, crops, tmp_path):
    Image.fromarray(grey(crops[6])[:, ::-1]).save(mirrored := tmp_path / f"{crops[6].stem}.png")
    expected, *others = map(widths, rows_by(grader, crops[6], mirrored) + rows_by(unlocated, mirrored))
    assert abs(expected[0] - expected[1]) > 1
    assert expected[2:] == [None, None]
    for found in others:
        assert found[:2] == pytest.approx(expected[:2], abs=0.1)
    mask = grader(crops[6])[0].joint_space
    assert (mask.dtype, mask.shape) == (torch.bool, (299, 299))
    assert (mask != grader(mirrored)[0].joint_space.flip(1)).sum() < 0.02 * mask.sum()


@pytest.mark.slow
def test_a_film_gives_the_same_millimetres_however_it_is_stored(grader, whole_film, tmp_path):
    pixels = two_knees(whole_film)
    (knee,) = grader(save(dicom(grey(whole_film), PixelSpacing=[0.3, 0.3]), tmp_path / "one.dcm"))
    mm = round(0.3 * 80 / knee.value("joint_space", "plateau_mm"), 4)
    oblong = np.asarray(Image.fromarray(pixels).resize((pixels.shape[1], 2 * pixels.shape[0])))
    nifti = nibabel.Nifti1Image(oblong.T, np.diag([mm / 1000, mm / 2000, 1, 1]))
    nifti.header.set_xyzt_units("meter")
    nifti.to_filename(tmp_path / "metres.nii")
    files = {
        "plain": dicom(pixels, ImagerPixelSpacing=[mm, mm]),
        "calibrated": dicom(pixels, PixelSpacing=[mm, mm], ImagerPixelSpacing=[1.2 * mm, 1.2 * mm]),
        "oblong": dicom(oblong, PixelSpacing=[1, 1], ImagerPixelSpacing=[mm / 2, mm]),
        "turned": dicom(np.rot90(oblong), PixelSpacing=[mm, mm / 2]),
    }
    paths = [save(film, tmp_path / f"{name}.dcm") for name, film in files.items()]
    expected, *others = rows = rows_by(grader, *paths, tmp_path / "metres.nii")
    assert len(rows) == 10
    assert expected["jsw_medial_mm"] == pytest.approx(0.8 * expected["jsw_medial_pct"], abs=0.1)
    for row in others:
        assert widths(row) == pytest.approx(widths(expected), abs=0.2)
    sources = [grader(path)[0].value("joint_space", "spacing_source") for path in paths[:2]]
    assert sources == ["ImagerPixelSpacing", "calibrated PixelSpacing"]


def test_a_border_does_not_change_the_millimetres(grader, crops, tmp_path):
    films = (dicom(np.pad(grey(crops[0]), it), PixelSpacing=[0.32, 0.32]) for it in (0, ((9, 30), (25, 4))))
    plain, framed = rows_by(grader, *(save(film, tmp_path / f"{index}.dcm") for index, film in enumerate(films)))
    assert widths(framed) == pytest.approx(widths(plain), abs=0.05)
    assert plain["jsw_medial_mm"] > 1


def test_without_a_joint_to_see_the_cells_are_empty_and_the_grade_stands(unlocated, crops, tmp_path):
    pixels = grey(crops[0]).copy()
    pixels[110:225] = ndimage.gaussian_filter1d(pixels, 25, 0)[110:225]
    Image.fromarray(pixels).save(tmp_path / "smeared.png")
    (result,) = unlocated.read(tmp_path / "smeared.png")
    (row,) = result.rows()
    assert (row["status"], widths(row), result.findings[0].joint_space) == ("graded", [None] * 4, None)


def test_a_wire_in_the_joint_is_not_taken_for_bone_on_bone(grader, crops, tmp_path):
    (knee,), pixels = grader(crops[2]), grey(crops[2]) // 2
    (outline,) = Outliner.from_weights(Bundle().model_file(JOINT_SPACE))(knee.crop[None])
    assert outline.is_trusted
    middle = ((outline.margins.femur + outline.margins.tibia) / 2).astype(int)
    for offset in range(-2, 2):
        pixels[middle[20:120] + offset, np.arange(20, 120)] = 255
    Image.fromarray(pixels).save(tmp_path / "wire.png")
    (row,) = rows_by(grader, tmp_path / "wire.png")
    assert (row["status"], widths(row)) == ("graded", [None] * 4)


@pytest.mark.slow
def test_the_script_makes_a_network_that_a_bundle_takes(data, tmp_path):
    for file in sorted(data.glob("oai-crops/*/*/*"))[::200]:
        (copy := tmp_path / file.relative_to(data)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(file.read_bytes())
    options = ["--steps", "3", "--checkpoint", tmp_path / "checkpoint.pt", "--output", tmp_path / "weights.pt"]
    subprocess.run(
        [sys.executable, "-m", "scripts.joint_space", tmp_path / "oai-crops", *options], cwd=ROOT, check=True
    )
    (outline,) = Outliner.from_weights(tmp_path / "weights.pt")(torch.from_numpy(grey(file).copy())[None, None])
    assert not outline.is_trusted
