import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

from monai_siamgap import Bundle, SiameseGAPNet
from monai_siamgap.anatomy.locator_nets import Examiner, Scout
from monai_siamgap.compute.acceleration import Accelerated
from monai_siamgap.compute.onnx_graph import UntranslatableError, to_onnx
from monai_siamgap.inference.inferers import tuned
from monai_siamgap.measurements.margin_net import MarginNet
from monai_siamgap.networks.weights import fold_batch_norm

STACKS = {
    "shipped": (lambda: nn.Sequential(*fold_batch_norm(Bundle().network()).stages), (3, 1, 160, 160)),
    "paper": (lambda: nn.Sequential(*SiameseGAPNet().stages), (2, 1, 64, 48)),
    "examiner": (lambda: Examiner().trunk, (4, 1, 64, 80)),
    "joint space": (lambda: MarginNet().unet, (2, 2, 160, 144)),
}


@pytest.mark.parametrize("name", STACKS)
@torch.no_grad()
def test_each_own_network_runs_in_onnx_runtime_and_computes_the_same(name):
    torch.manual_seed(0)
    make, shape = STACKS[name]
    layers, (first, images) = make().eval(), torch.randn(2, *shape)
    expected, fast = layers(images), Accelerated(layers)
    fast(first)
    layers.forward = None
    assert (fast(images) - expected).abs().max() < 1e-4 * expected.abs().max()


@pytest.mark.parametrize(
    "layer", [nn.GELU(), nn.Conv2d(2, 2, 3, dilation=2), nn.Conv2d(2, 2, 3, padding=1, padding_mode="reflect")]
)
@torch.no_grad()
def test_other_layers_run_in_pytorch(layer):
    layers, images = nn.Sequential(nn.Conv2d(1, 2, 3), layer).eval(), torch.randn(3, 1, 16, 16)
    with pytest.raises(UntranslatableError):
        to_onnx(layers, images)
    assert torch.equal(Accelerated(layers)(images), layers(images))


@torch.no_grad()
def test_one_graph_can_serve_every_size():
    layers, films = Scout().layers.eval(), [torch.randn(4, 1, *size) for size in ((25, 33), (90, 41))]
    expected, fast = layers(films[1]), Accelerated(layers, 4, any_size=True)
    fast(films[0])
    layers.forward = None
    assert torch.allclose(fast(films[1]), expected, atol=1e-5)


def test_threads_do_not_mix_up_layers_that_hold_state():
    together = threading.Barrier(2, timeout=30)

    class Remembering(nn.Module):
        def forward(self, images):
            self.kept = images.tanh()
            together.wait()
            return self.kept

    fast, images = Accelerated(Remembering()), torch.randn(2, 1, 1, 4, 4)
    with ThreadPoolExecutor(2) as threads:
        assert torch.equal(torch.stack(list(threads.map(fast, images))), images.tanh())


def test_gradients_pass_through_a_tuned_network():
    torch.manual_seed(0)
    network, pairs = SiameseGAPNet(resolution=32).eval(), torch.randn(1, 2, 128, 128, requires_grad=True)
    expected, found = (torch.autograd.grad(it(pairs)[0, 0], pairs)[0] for it in (network, tuned(network)))
    assert expected.abs().max() > 0
    assert (found - expected).abs().max() < 1e-3 * expected.abs().max()


@torch.no_grad()
def test_grading_keeps_the_plain_networks_probabilities(grader, crops):
    knees = [reading.findings[0] for reading in grader.read(crops)]
    expected = grader.bundle.network()(grader.pipeline.prepare([knee.pixels for knee in knees])).softmax(1)
    assert (torch.tensor([list(knee.probabilities.values()) for knee in knees]) - expected).abs().max() < 1e-4
