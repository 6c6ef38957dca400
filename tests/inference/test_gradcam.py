import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.optim.swa_utils import update_bn

from monai_siamgap import Bundle, SiameseGAPNet
from monai_siamgap.datasets.phantoms import draw_phantom
from monai_siamgap.inference.gradcam import KneeGradCAM
from monai_siamgap.transforms import CutPatchPair, StandardizeCrop


def by_autograd(network, pair, stage):
    kept = []
    hook = network.stages[stage].register_forward_hook(lambda _, __, maps: kept.append(maps))
    (logits,) = network(pair[None])
    hook.remove()
    p = logits.double().softmax(0).max()
    (gradients,) = torch.autograd.grad((p / (1 - p)).log(), kept[0])
    maps = (gradients.mean((2, 3), keepdim=True) * kept[0]).sum(1, keepdim=True).relu()
    left, right = F.interpolate(maps, size=128, mode="bilinear")[:, 0]
    expected = torch.zeros(299, 299)
    expected[99:227, :128], expected[99:227, 171:] = left, right.flip(1)
    return expected / expected.max().clamp(min=1e-12)


@pytest.mark.parametrize(("trunk", "stage"), [("paper", 3), ("resnet18", 2), ("efficientnetv2_s", 3)])
def test_a_batch_of_maps_equals_autograd_knee_by_knee(trunk, stage):
    torch.manual_seed(0)
    network, pairs = SiameseGAPNet(5, trunk=trunk, resolution=64), torch.randn(4, 2, 128, 128).cumsum(3) / 8
    with torch.no_grad():
        update_bn([pairs], network)  # or a deep untrained network gives every knee the same logits
        network.eval().head.bias -= network(pairs).mean(0)  # so that the knees get different grades
        logits, maps = KneeGradCAM(network)(pairs)
    assert len(set(logits.argmax(1).tolist())) > 1
    assert maps.any()
    for pair, (heat,) in zip(pairs, maps, strict=True):
        torch.testing.assert_close(heat, by_autograd(network, pair, stage), atol=2e-3, rtol=0)
    torch.testing.assert_close(torch.jit.script(network)(pairs), logits)  # no hook is left behind


@pytest.mark.parametrize("on_left", [True, False])
@pytest.mark.slow
def test_the_map_peaks_on_the_planted_osteophyte(demo, on_left):
    explain, random = KneeGradCAM(Bundle(demo[0] / "training").network()), np.random.default_rng(5)
    for _ in range(6):
        phantom = draw_phantom(2, random, on_left)
        _, maps = explain(CutPatchPair()(StandardizeCrop()(phantom.pixels))[None], label=2)
        row, column = divmod(int(maps.argmax()), 299)
        assert np.hypot(column - phantom.osteophyte[0], row - phantom.osteophyte[1]) < 20  # its radius is 13
