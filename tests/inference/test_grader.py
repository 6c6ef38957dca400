import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image, ImageDraw
from scipy.stats import binomtest
from sklearn.datasets import load_sample_images

from monai_siamgap.demo import mean_knee, one_leg, two_legs
from monai_siamgap.records.boxes import Box
from scripts.measure_locator import Survey
from tests.radiographs.formats import FORMATS
from tests.support import dicom, grey, probabilities, rows_by, save, two_knees

LOSSY = [name for name in FORMATS if "lossy" in name]
JPEG_98_MEDIAN = 0.0105  # the model card gives 0.010 for all 826 validation knees, to three places


def graded(grader, pixels, tmp_path):
    Image.fromarray(np.ascontiguousarray(pixels)).save(tmp_path / "film.png")
    return rows_by(grader, tmp_path / "film.png")


def box_of(row):
    return Box(*(row[edge] for edge in Box._fields))


def decoded(path):
    """A JPEG file's pixels, or those of a JPEG in a DICOM file, without the package's reader."""
    if path.suffix == ".jpg":
        return grey(path)
    return imagecodecs.jpeg8_decode(next(pydicom.encaps.generate_frames(pydicom.dcmread(path).PixelData)))


@pytest.mark.parametrize("kind", ["crop", "film"])
@pytest.mark.slow
def test_one_knee_gets_the_same_probabilities_however_it_is_saved(grader, crops, whole_film, tmp_path, kind):
    pixels = grey(crops[4] if kind == "crop" else whole_film)
    expected = probabilities(graded(grader, pixels, tmp_path))
    for changed in (pixels[:, ::-1], 255 - pixels):
        assert probabilities(graded(grader, changed, tmp_path)) == pytest.approx(expected, abs=0.005)
    for name in sorted(FORMATS.keys() - LOSSY):
        FORMATS[name](pixels, tmp_path / name)
        limit = 0.02 if "rounded" in name else 0.001
        assert probabilities(rows_by(grader, tmp_path / name)) == pytest.approx(expected, abs=limit), name


@pytest.mark.parametrize("name", LOSSY)
def test_a_lossy_file_is_graded_as_its_decoded_pixels_are(grader, crops, whole_film, tmp_path, name):
    for pixels in map(grey, (crops[4], whole_film)):
        FORMATS[name](pixels, tmp_path / name)
        expected = probabilities(graded(grader, decoded(tmp_path / name), tmp_path))
        assert probabilities(rows_by(grader, tmp_path / name)) == pytest.approx(expected, abs=0.001)


@pytest.mark.slow
def test_jpeg_moves_real_knees_no_more_than_the_model_card_says(grader, data, tmp_path):
    """A sign test of the card's median, on every eighth of the knees that it was measured on."""
    originals = sorted(data.glob("oai-crops/val/*/*"))[::8]
    copies = [tmp_path / f"{path.stem}.jpg" for path in originals]
    for original, copy in zip(originals, copies, strict=True):
        Image.open(original).convert("L").save(copy, quality=98)
    moves = np.abs(probabilities(rows_by(grader, *copies)) - probabilities(rows_by(grader, *originals))).max(1)
    assert binomtest(int((moves > JPEG_98_MEDIAN).sum()), len(moves), alternative="greater").pvalue > 0.01


def test_a_ready_made_crop_is_graded_as_it_is(grader, crops):
    assert {box_of(row) for row in rows_by(grader, *crops)} == {(0, 0, 299, 299)}


def test_the_frame_matches_the_oai_crops(grader, crops, tmp_path):
    for crop in crops:
        (row,) = graded(grader, np.pad(grey(crop), ((500, 300), (200, 90))), tmp_path)
        assert box_of(row).overlap(Box(200, 500, 499, 799)) > 0.8


def test_two_knees_get_their_sides_by_convention(grader, whole_film, tmp_path):
    right, left = graded(grader, two_knees(whole_film), tmp_path)
    assert (right["side"], left["side"], left["side_source"]) == ("R", "L", "reading convention")
    assert right["x1"] < left["x0"]


def test_margins_a_long_leg_and_oblong_pixels_leave_the_box_on_the_joint(grader, whole_film, tmp_path):
    pixels = grey(whole_film)
    (plain,) = graded(grader, pixels, tmp_path)
    (framed,) = graded(grader, np.pad(pixels, ((0, 700), (0, 200)), constant_values=255), tmp_path)
    (oblong,) = rows_by(grader, save(dicom(pixels.repeat(2, 1), PixelSpacing=[0.4, 0.2]), tmp_path / "oblong"))
    assert box_of(framed).overlap(box_of(plain)) > 0.9
    assert box_of(oblong).scaled(0.5, 1).overlap(box_of(plain)) > 0.9


@pytest.mark.slow
def test_beside_a_replaced_knee_the_other_is_graded(grader, data, tmp_path):
    films = [Image.open(path).convert("L") for path in sorted(data.glob("views/replaced/*"))]
    found = [graded(grader, np.asarray(film.resize((2 * film.width, 2 * film.height))), tmp_path) for film in films]
    (frontal,) = [rows for rows in found if any(row["status"] == "graded" for row in rows)]
    assert [(row["side"], row["status"]) for row in frontal] == [("R", "graded"), ("L", "refused")]
    assert "replaced" in frontal[1]["reason"]


@pytest.fixture(scope="module")
def pair():
    """Both knees of a patient, the right one at image left."""
    return two_legs(mean_knee(1, side="R"), mean_knee(2))


def outcomes(grader, path):
    return [(row["side"], row["reason_code"]) for row in rows_by(grader, path)]


def test_a_knee_that_is_cut_off_keeps_its_row_and_lends_the_other_no_side(grader, pair, crops, tmp_path):
    cut = pair[:, round(0.3 * pair.shape[1]) :]
    for name, tags, side in (("17_R", {}, ""), ("tagged", {"Laterality": "R"}, ""), ("both", {"Laterality": "B"}, "R")):
        (first, second) = outcomes(grader, save(dicom(cut, **tags), tmp_path / name))
        assert first in ((side, "second_knee"), ("R", "cut_off"))
        assert second == ("" if name == "tagged" else "L", "")  # in a mirror, the tag would be of this knee
    assert crops[0].stem.endswith("L")
    only_tagged = save(dicom(grey(crops[0]), ImageLaterality="B"), tmp_path / "crop")
    assert outcomes(grader, only_tagged) == [("R", "second_knee"), ("L", "")]


def test_anatomy_tells_a_mistagged_pair_from_one_knee_twice(grader, pair, tmp_path):
    left = pair[:, pair.shape[1] // 2 :]
    for pixels, sides in ((pair, "RL"), (np.hstack([left, left]), "LL")):
        assert outcomes(grader, save(dicom(pixels, ImageLaterality="L"), tmp_path / sides)) == [
            (it, "") for it in sides
        ]


@pytest.mark.parametrize("turns", [1, 2, 3])
@pytest.mark.slow
def test_a_turned_film_or_crop_is_graded_upright(grader, whole_film, crops, tmp_path, turns):
    for pixels in map(grey, (whole_film, crops[5])):
        (upright,), (turned,) = (graded(grader, np.rot90(pixels, by), tmp_path) for by in (0, turns))
        assert turned == pytest.approx(upright, abs=1e-3)


def test_a_squashed_film_without_spacing_is_found_in_its_true_proportions(grader, whole_film, tmp_path):
    film = Image.open(whole_film).convert("L")
    (plain,), (squashed,) = (
        graded(grader, grey(film.resize((film.width, film.height // by))), tmp_path) for by in (1, 2)
    )
    assert box_of(squashed).scaled(1, 2).overlap(box_of(plain)) > 0.8


def test_a_small_knee_is_refused(grader, crops, tmp_path):
    (row,) = graded(grader, np.asarray(Image.fromarray(grey(crops[0])).resize((80, 80))), tmp_path)
    assert "too small" in row["reason"]


@pytest.mark.slow
def test_noise_text_and_photographs_show_no_knee(grader, tmp_path):
    random, letter = np.random.default_rng(0), Image.new("L", (700, 900), 255)
    ImageDraw.Draw(letter).text((30, 30), "Dear colleague, the left knee shows\n" * 20, font_size=34)
    noise = [random.integers(256, size=(side, side), dtype=np.uint8) for side in (299, 800)]
    for pixels in (*noise, np.asarray(letter), *load_sample_images().images):
        assert [row["reason"][:13] for row in graded(grader, pixels, tmp_path)] == ["no knee found"]


@pytest.mark.slow
def test_the_locator_keeps_its_measured_rates(grader, data):
    floors = {
        "whole films with one knee graded": 0.97,
        "whole films without a second row": 0.97,
        "turned films within 0.05 of the upright": 0.97,
        **{f"  of these, KL-{grade}": 0.95 for grade in range(5)},
        "two-knee films cut through a leg, with two rows": 0.9,
        "crops without a name that get a side": 0.95,
        "  of these, the right one": 0.995,
        "natural knees not called replaced": 0.995,
        "strips: AUC of p_oa": 0.9,
        "frontal views with the right number graded": 0.9,
        "other views without a grade": 0.97,
        "chest and lower leg without a knee": 1,
        "validation crops graded as they are": 0.995,
    }
    rates = Survey(grader, data).rates()
    assert {name: rates[name] for name, floor in floors.items() if rates[name]["value"] < floor} == {}


def test_a_covered_knee_keeps_its_row(grader, pair, tmp_path):
    covered = pair.copy()
    box_of(graded(grader, pair, tmp_path)[0]).part(-0.2, -0.05, 1.2, 1.05).of(covered)[:] = 0
    assert outcomes(grader, save(dicom(covered, Laterality="R"), tmp_path / "film")) == [("", "second_knee"), ("", "")]
    assert outcomes(grader, save(dicom(covered, Laterality="L"), tmp_path / "film")) == [("", "second_knee"), ("L", "")]


def test_a_joint_without_its_femur_is_cut_off(grader, tmp_path):
    codes = []
    for film in (one_leg(mean_knee(grade)) for grade in (0, 2, 4)):
        box = box_of(*graded(grader, film, tmp_path))
        codes += [row["reason_code"] for row in graded(grader, film[round(box.y0 + 0.44 * box.height) :], tmp_path)]
    assert "cut_off" in codes and all(codes)


def test_text_at_the_top_of_a_16_bit_scale_changes_no_grade(grader, crops, tmp_path):
    letters = Image.new("1", (299, 299))
    ImageDraw.Draw(letters).text((3, 3), "DOE JANE", 1, font_size=30)
    for crop in crops[::3]:
        plain = grey(crop).astype(np.uint16) * 16
        (one,), (other,) = (
            graded(grader, it, tmp_path) for it in (plain, np.where(letters, 65535, plain).astype("u2"))
        )
        assert probabilities([other]) == pytest.approx(probabilities([one]), abs=0.03)
