import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from monai_siamgap import SiameseGAPNet
from monai_siamgap.compute import winograd
from monai_siamgap.compute.devices import fast_convolutions
from monai_siamgap.compute.winograd import WinogradMode, winograd_conv2d
from monai_siamgap.compute.winograd_layers import WinogradLayer, with_winograd


@given(st.integers(1, 12), st.integers(1, 45), st.integers(1, 45), st.integers(1, 5), st.integers(1, 5))
def test_values_and_gradients_are_those_of_a_direct_convolution(count, height, width, inputs, outputs):
    torch.manual_seed(0)
    shapes = (count, inputs, height, width), (outputs, inputs, 3, 3), (outputs,)
    leaves, slope = [torch.randn(it, requires_grad=True) for it in shapes], torch.randn(count, outputs, height, width)
    results = winograd_conv2d(*leaves), F.conv2d(*leaves, padding=1)
    for ours, direct in zip(*([it, *torch.autograd.grad(it, leaves, slope)] for it in results), strict=True):
        assert (ours - direct).abs().max() < 1e-4 * direct.abs().max()


@pytest.mark.parametrize(("trunk", "layers"), [("paper", 8), ("resnet18", 13), ("efficientnetv2_s", 0)])
def test_a_network_gives_the_same_logits_in_the_mode(trunk, layers, monkeypatch):
    torch.manual_seed(0)
    network, pairs, calls = SiameseGAPNet(5, trunk=trunk).eval(), torch.randn(1, 2, 128, 128), []
    monkeypatch.setattr(winograd, "_MIN_TILES", 1)
    monkeypatch.setattr(winograd, "winograd_conv2d", lambda *args: calls.append(args) or winograd_conv2d(*args))
    with WinogradMode():
        logits = network(pairs)
    torch.testing.assert_close(logits, network(pairs), atol=1e-4, rtol=1e-4)
    assert len(calls) == layers


def count_layers(layers, images, any_size=False):
    changed, expected = with_winograd(layers, images, any_size)
    assert torch.equal(expected, layers(images))
    assert (changed(images) - expected).abs().max() < 1e-4 * expected.abs().max()
    return sum(isinstance(it, WinogradLayer) for it in changed.modules())


@pytest.mark.parametrize(
    ("size", "any_size", "count"), [((16, 24), False, 2), ((16, 22), False, 0), ((8, 8), False, 0), ((16, 24), True, 0)]
)
def test_layers_for_export_compute_the_same(size, any_size, count):
    torch.manual_seed(0)
    wide = [nn.Conv2d(64, 128, 3, padding=1), nn.SiLU(), nn.Conv2d(128, 96, 1, bias=False)]
    layers = nn.Sequential(*wide, nn.Conv2d(96, 96, 3, padding=1, bias=False), nn.BatchNorm2d(96), nn.ReLU()).eval()
    assert count_layers(layers, torch.randn(3, 64, *size), any_size) == count


def test_it_can_be_switched_off(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    assert isinstance(fast_convolutions(), WinogradMode)
    monkeypatch.setenv("SIAMGAP_WINOGRAD", "0")
    assert not isinstance(fast_convolutions(), WinogradMode)
    assert not count_layers(nn.Sequential(nn.Conv2d(128, 128, 3, padding=1)), torch.randn(1, 128, 16, 16))
