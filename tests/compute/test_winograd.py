import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from monai_siamgap import SiameseGAPNet
from monai_siamgap.compute import winograd
from monai_siamgap.compute.devices import fast_convolutions
from monai_siamgap.compute.winograd import WinogradMode, winograd_conv2d


@given(st.integers(1, 12), st.integers(1, 45), st.integers(1, 45), st.integers(1, 5), st.integers(1, 5))
def test_values_and_gradients_are_those_of_a_direct_convolution(count, height, width, inputs, outputs):
    torch.manual_seed(0)
    shapes = (count, inputs, height, width), (outputs, inputs, 3, 3), (outputs,)
    leaves, slope = [torch.randn(it, requires_grad=True) for it in shapes], torch.randn(count, outputs, height, width)
    results = winograd_conv2d(*leaves), F.conv2d(*leaves, padding=1)
    for ours, direct in zip(*([it, *torch.autograd.grad(it, leaves, slope)] for it in results), strict=True):
        assert (ours - direct).abs().max() < 1e-4 * direct.abs().max()


@pytest.mark.parametrize(("trunk", "layers"), [("paper", 8), ("resnet18", 13)])
def test_a_network_gives_the_same_logits_in_the_mode(trunk, layers, monkeypatch):
    torch.manual_seed(0)
    network, pairs, calls = SiameseGAPNet(5, trunk=trunk).eval(), torch.randn(1, 2, 128, 128), []
    monkeypatch.setattr(winograd, "_MIN_TILES", 1)
    monkeypatch.setattr(winograd, "winograd_conv2d", lambda *args: calls.append(args) or winograd_conv2d(*args))
    with WinogradMode():
        logits = network(pairs)
    torch.testing.assert_close(logits, network(pairs), atol=1e-4, rtol=1e-4)
    assert len(calls) == layers


def test_it_can_be_switched_off(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    assert isinstance(fast_convolutions(), WinogradMode)
    monkeypatch.setenv("SIAMGAP_WINOGRAD", "0")
    assert not isinstance(fast_convolutions(), WinogradMode)
