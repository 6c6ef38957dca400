import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

from monai_siamgap import Bundle
from monai_siamgap.datasets.digests import digests_of
from monai_siamgap.datasets.phantoms import draw_phantom
from monai_siamgap.radiographs.borders import inside_borders
from monai_siamgap.transforms import StandardizeCrop
from monai_siamgap.transforms.polarity import is_negative
from tests.support import grey

PIXELS = draw_phantom(2, np.random.default_rng(0)).pixels


@given(st.lists(st.integers(0, 400), min_size=4, max_size=4), st.sampled_from([0, 128, 255]))
def test_a_border_of_any_depth_and_grey_is_cut_off_exactly(depths, shade):
    top, bottom, left, right = depths
    framed = np.pad(PIXELS, ((top, bottom), (left, right)), constant_values=shade)
    assert inside_borders(framed.astype("f")) == (left, top, left + 299, top + 299)


def test_a_border_may_be_compressed_and_carry_text():
    framed = ImageOps.expand(Image.fromarray(PIXELS), 40, 255)
    ImageDraw.Draw(framed).text((30, 5), "DOE^JANE 1950-01-01", 0, font_size=18)
    framed.save(saved := io.BytesIO(), "JPEG", quality=80)
    assert inside_borders(grey(saved).astype("f")) == pytest.approx((40, 40, 339, 339), abs=2)


def test_real_crops_lose_a_border_and_keep_their_air_and_polarity(data):
    y, x = np.mgrid[:299, :299]
    for path in sorted(data.glob("oai-crops/val/*/*"))[::8]:
        pixels = grey(path)
        standard = StandardizeCrop()(pixels)
        assert inside_borders(pixels.astype("f")) == (0, 0, 299, 299)
        for shade in (0, 255):
            assert torch.equal(StandardizeCrop()(np.pad(pixels, 15, constant_values=shade)), standard)
        askew = torch.where(torch.from_numpy(np.abs(x + 0.1 * y - 164) > 130), 255.0, standard)
        assert is_negative(torch.stack([askew, -askew])).tolist() == [False, True]


def test_the_stored_digests_recognise_training_knees_that_have_a_border(data):
    paths = sorted(data.glob("oai-crops/train/*/*"))
    bordered = [path for path in paths if path.stem in ("9156943R", "9669990L", "9912275R", "9316359R")]
    assert all(inside_borders(grey(path).astype("f")) != (0, 0, 299, 299) for path in bordered)
    assert {digests_of(grey(path).astype("f")).positive for path in bordered + paths[::20]} <= Bundle().trained_on()
