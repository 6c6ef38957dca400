import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.transforms import Compose
from PIL import Image

from monai_siamgap.datasets.phantoms import draw_phantom
from monai_siamgap.transforms import (
    CutPatchPair,
    CutPatchPaird,
    RandPatchPairs,
    RandReprocess,
    RandWarp,
    RandWindowAndBorder,
    StandardizeCrop,
    StandardizeCropd,
)
from monai_siamgap.transforms.jpeg import compress
from monai_siamgap.transforms.patches import cut, paste
from monai_siamgap.transforms.polarity import is_negative
from tests.support import grey

to_pair = Compose([StandardizeCrop(), CutPatchPair()])
KNEE = draw_phantom(3, np.random.default_rng(0)).pixels
CROPS = StandardizeCrop()(KNEE).expand(24, 1, 299, 299)
CHANGES = {
    "rotation": 15,
    "jitter": (0.03, 0.03),
    "zoom": 0.1,
    "brightness": 0.3,
    "contrast": 0.3,
    "gamma": (0.5, 2.5),
    "sharpness": 1,
    "noise": 0.1,
    "squash": 1.6,
    "shrink": 2.5,
    "jpeg": 1.5,
}


@given(st.integers(64, 700), st.integers(64, 700), st.sampled_from([1, 16, 257]))
def test_a_negative_of_any_size_and_depth_gives_the_same_pair(height, width, gain):
    positive = np.asarray(Image.fromarray(KNEE).resize((width, height)), np.int32) * gain
    pair = to_pair(positive)
    assert pair.shape == (2, 128, 128)
    assert torch.equal(pair, to_pair(255 * gain - positive))
    assert (pair - to_pair(KNEE)).abs().mean() < 0.15


def test_the_patches_lie_where_the_paper_cuts_them():
    crop = torch.arange(299 * 299.0).view(1, 299, 299)
    left, right = cut(crop)
    assert torch.equal(left, crop[0, 99:227, :128])
    assert torch.equal(right, crop[0, 99:227, 171:].flip(1))
    assert torch.equal(cut(paste(cut(crop))), cut(crop))


def test_a_mirrored_knee_swaps_its_patches():
    assert torch.equal(to_pair(KNEE[:, ::-1].copy()), to_pair(KNEE).flip(0))


def test_dictionary_transforms_do_the_same():
    result = Compose([StandardizeCropd("image"), CutPatchPaird("image")])({"image": KNEE[None], "label": 3})
    assert torch.equal(result["image"], to_pair(KNEE))
    assert result["label"] == 3


@pytest.mark.parametrize("whole_crop", [False, True])
def test_no_augmentation_is_the_plain_cut(whole_crop):
    expected = CutPatchPair(whole_crop)(CROPS)
    torch.testing.assert_close(RandPatchPairs(whole_crop=whole_crop)(CROPS), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", CHANGES)
def test_each_augmentation_is_seeded_and_differs_between_knees(name):
    one, same, other = (RandPatchPairs(**{name: CHANGES[name]}).set_random_state(seed)(CROPS) for seed in (1, 1, 2))
    assert torch.equal(one, same)
    assert (one - other).abs().max() > 0.01
    assert (one - one[0]).abs().max() > 0.01


@pytest.mark.parametrize(("quality", "coarseness"), [(50, 1), (75, 0.5)])
def test_compression_does_what_a_real_jpeg_file_does(quality, coarseness):
    pixels, file = CROPS[0, 0, :296, :288], io.BytesIO()
    Image.fromarray(pixels.numpy()).save(file, "JPEG", quality=quality)
    real = torch.tensor(grey(file)).float()
    ours = 255 * compress(pixels[None, None] / 255, torch.tensor([coarseness]))
    assert (ours - real).std() < 0.4 * (pixels - real).std()


@pytest.mark.slow
def test_the_negatives_among_the_real_training_crops_are_found(data):
    files = sorted((data / "oai-crops/train").glob("*/*"))
    assert sum(bool(is_negative(torch.tensor(grey(file)).float()[None, None])) for file in files) == 70


@pytest.mark.parametrize(
    "transform",
    [RandWarp(10, 0.1, 0.05, 2), RandReprocess(1), RandWindowAndBorder(1), RandPatchPairs(10, jpeg=1, shrink=2)],
)
def test_an_augmentation_draws_apart_from_applying(transform):
    crops = torch.from_numpy(draw_phantom(2, np.random.default_rng(0)).pixels).expand(2, 1, -1, -1)
    first = transform.set_random_state(0)(crops)
    assert torch.equal(transform(crops, randomize=False), first)
    assert not torch.equal(first[0], first[1])
    assert not torch.equal(transform(crops), first)
