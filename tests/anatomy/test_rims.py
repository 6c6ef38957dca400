import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

from monai_siamgap import Bundle
from monai_siamgap.anatomy.outliner import Outline
from monai_siamgap.anatomy.rims import RimTracer
from monai_siamgap.bundles.migration import RIM, model_file
from monai_siamgap.datasets.phantoms import draw_phantom
from scripts.measure_rim import Examiner
from scripts.rim.drawing import RimmedKnee, tilted
from tests.support import ROOT, grey


@pytest.fixture(scope="module")
def examine():
    return Examiner()


@pytest.mark.parametrize(("rim", "gap"), [(0, 14), (5, 14), (10, 20), (15, 24)])
def test_a_phantoms_rim_is_found_at_its_height(examine, rim, gap):
    phantom = draw_phantom(0, np.random.default_rng(0), gaps=(gap, gap), rim=rim)
    for plateau in examine(phantom.pixels).plateaus or pytest.fail("no outline"):
        assert plateau.distance == pytest.approx(rim, abs=1)
        x, y = plateau.floor
        assert (plateau.rim[0], y) == (x, pytest.approx(phantom.margins.tibia[int(x)], abs=1))


def test_a_rim_drawn_over_a_real_femur_is_found_and_a_far_one_withholds_the_width(examine, crops):
    crop = 0.7 * grey(crops[0])
    margins = examine(crop).outline.margins
    knee = RimmedKnee(crop, margins, margins.tibia, np.zeros(299))
    drawn = tilted(knee, 0, 28, 0, np.random.default_rng(0))
    left, right = examine(drawn.crop).plateaus
    x, y = left.rim
    assert y == pytest.approx(drawn.rim[int(x)], abs=1.5)
    assert y < margins.femur[int(x)]
    assert (left.is_floor_trusted, right.is_floor_trusted) == (False, True)


def test_a_mirrored_crop_changes_only_the_sides(examine, crops):
    for crop in map(grey, crops):
        plain, mirrored = examine(crop).plateaus, examine(crop[:, ::-1]).plateaus[::-1]
        assert len(plain) == 2
        for one, other in zip(plain, mirrored, strict=True):
            assert other.is_floor_trusted == one.is_floor_trusted
            assert other.distance == pytest.approx(one.distance, abs=1e-3)
            assert not one.rim or other.rim == pytest.approx((299 - one.rim[0], one.rim[1]), abs=1e-3)


def test_bone_on_bone_keeps_its_width_of_zero(examine):
    knee = examine(draw_phantom(4, np.random.default_rng(0), on_left=True, gaps=(0, 17)).pixels)
    assert (knee.outlined_widths[0], knee.is_kept) == (0, [True, True])


def test_an_outline_along_the_rim_is_not_trusted_in_that_compartment(examine):
    phantom = draw_phantom(0, np.random.default_rng(0), gaps=(17, 17), rim=6)
    raised = phantom.margins._replace(tibia=phantom.margins.tibia - 6 * (np.arange(299) < 150))
    left, right = examine.tracer(torch.from_numpy(phantom.pixels)[None], Outline(raised, 0, 0))
    assert (left.is_floor_trusted, right.is_floor_trusted) == (False, True)


@pytest.mark.parametrize("noise", [0, 30])
def test_nothing_is_told_where_there_is_no_plateau(examine, noise):
    random = np.random.default_rng(0)
    crop = torch.from_numpy(random.normal(128, noise, (1, 299, 299)).astype(np.uint8))
    plateaus = examine.tracer(crop, Outline(draw_phantom(0, random).margins, 0, 0))
    assert [(it.distance, it.is_floor_trusted) for it in plateaus] == [(None, False)] * 2


def test_a_film_taken_far_off_the_plateau_has_a_rim_distance_and_no_medial_width(examine, grader, data):
    (knee,) = examine.graded(grader, [data / "whole-films/391d3d9307.jpg"])
    assert knee.outlined_widths[0] > 10
    assert not knee.is_kept[0]
    assert knee.rim_distance > 8


def test_a_rim_over_a_healthy_femur_is_not_bone_on_bone(examine, grader, data):
    (knee,) = examine.graded(grader, list(data.glob("oai-crops/val/0/9026695R.*")))
    assert (knee.outlined_widths[1], knee.is_kept[1]) == (0, False)


@pytest.mark.slow
def test_nearly_all_validation_knees_keep_both_widths(examine, grader, data):
    knees = examine.graded(grader, sorted(data.glob("oai-crops/val/*/*"))[::4])
    assert np.mean([all(it.is_kept) for it in knees]) >= 0.95


def test_an_earlier_bundle_borrows_the_weights_and_a_copy_has_its_own(tmp_path):
    assert model_file(tmp_path, 2, RIM) == Bundle().model_file(RIM)
    Bundle().copy_to(tmp_path)
    assert Bundle(tmp_path).model_file(RIM).read_bytes() == Bundle().model_file(RIM).read_bytes()


@pytest.mark.slow
def test_the_script_makes_a_network_that_the_tracer_takes(data, tmp_path):
    for file in sorted(data.glob("oai-crops/*/*/*"))[::200]:
        (copy := tmp_path / file.relative_to(data)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    options = ["--steps", "3", "3", "--checkpoint", tmp_path / "checkpoint.pt", "--output", tmp_path / RIM]
    subprocess.run([sys.executable, "-m", "scripts.rim", tmp_path / "oai-crops", *options], cwd=ROOT, check=True)
    assert all(it.isfinite().all() for it in RimTracer.from_weights(tmp_path / RIM).network.parameters())
