import copy
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest
import torch
from torch import nn

from monai_siamgap import Bundle, Grader, SiameseGAPNet
from monai_siamgap.anatomy.locator_nets import Scout
from monai_siamgap.compute import acceleration, graphs
from monai_siamgap.compute.acceleration import Accelerated
from monai_siamgap.compute.winograd import WinogradMode
from monai_siamgap.inference.inferers import tuned
from scripts.make_graphs import shipped_graphs, shipped_layers


@pytest.fixture
def exports(monkeypatch):
    """The layers that get exported."""
    seen = []
    monkeypatch.setattr(acceleration, "export", lambda *args: seen.append(args[0]) or graphs.export(*args))
    return seen


@torch.no_grad()
def assert_runs_in_onnx_runtime(layers, shape):
    first, images = torch.randn(2, *shape)
    expected, fast = layers(images), Accelerated(layers)
    fast(first)
    layers.forward = None
    assert (fast(images) - expected).abs().max() < 1e-4 * expected.abs().max()


def steps(graph):
    """What a graph computes, without the names of its values and the last digits of its constants."""
    return [
        (
            node.op_type,
            [onnx.numpy_helper.to_array(it.t).round(4).tolist() if it.HasField("t") else it for it in node.attribute],
        )
        for node in onnx.load_from_string(graph).graph.node
    ]


def test_the_stored_graphs_are_current():
    stored = {path: steps(path.read_bytes()) for path in graphs.STORED.iterdir()}
    is_current = stored == {path: steps(graph) for path, graph in shipped_graphs().items()}
    assert is_current, "run python -m scripts.make_graphs"


def test_the_stored_graphs_serve_any_weights(exports):
    torch.manual_seed(0)
    for layers, example in shipped_layers():
        for weight in layers.parameters():
            weight.data *= 1 + torch.randn_like(weight) / 10
        assert_runs_in_onnx_runtime(layers, (3, *example.shape[1:]))
    assert not exports


def test_grading_a_film_exports_nothing(exports, whole_film):
    assert list(Grader(Bundle(), "cpu").read([whole_film]))
    assert not exports


@pytest.mark.parametrize("trunk", ["paper", "resnet18"])
def test_other_architectures_are_exported_in_silence_and_draw_no_random_numbers(trunk, exports, capfd):
    layers, images = nn.Sequential(*SiameseGAPNet(trunk=trunk).stages).eval(), torch.randn(2, 1, 64, 64)
    state = torch.get_rng_state()
    with warnings.catch_warnings(record=True, action="always") as warned, WinogradMode():
        Accelerated(layers)(images)
    assert (len(exports), warned, *capfd.readouterr()) == (1, [], "", "")
    assert torch.equal(torch.get_rng_state(), state)
    with WinogradMode():
        assert_runs_in_onnx_runtime(layers, images.shape)


@pytest.mark.parametrize("fault", ["another stride", "another dilation", "a damaged file"])
def test_a_stored_graph_that_does_not_fit_is_not_used(fault, exports, monkeypatch, tmp_path, capfd):
    monkeypatch.setattr(graphs, "STORED", tmp_path)
    layers = nn.Sequential(nn.Conv2d(1, 2, 3, padding=1)).eval()
    graph = graphs.export(layers, torch.zeros(1, 1, 8, 8))
    graphs.stored_path(layers).write_bytes(graph[:50] if fault == "a damaged file" else graph)
    if fault == "another stride":
        layers[0].stride = (2, 2)
    elif fault == "another dilation":
        layers[0].dilation = layers[0].padding = (2, 2)
    images = torch.randn(2, 1, 8, 8)
    assert torch.allclose(Accelerated(layers)(images), layers(images), atol=1e-5)
    assert len(exports) == 1
    assert capfd.readouterr() == ("", "")


def test_threads_may_export_at_once(exports):
    stacks, images = [nn.Sequential(nn.Conv2d(1, 2, 3)).eval() for _ in range(3)], torch.randn(2, 1, 8, 8)
    fast = [Accelerated(it) for it in stacks]
    with ThreadPoolExecutor(6) as threads:
        found = list(threads.map(lambda it: it(images), fast + copy.deepcopy(fast)))
    assert len(exports) == 3
    for maps, layers in zip(found, 2 * stacks, strict=True):
        assert torch.allclose(maps, layers(images), atol=1e-5)


@pytest.mark.parametrize("layer", [nn.AdaptiveMaxPool2d(3), nn.Conv2d(2, 2, 3, padding=1, padding_mode="reflect")])
@torch.no_grad()
def test_other_layers_run_in_pytorch(layer, exports):
    layers, images = nn.Sequential(nn.Conv2d(1, 2, 3), layer).eval(), torch.randn(3, 1, 16, 16)
    assert torch.equal(Accelerated(layers)(images), layers(images))
    assert not exports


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
    knees = [result.findings[0] for result in grader.read(crops)]
    expected = grader.bundle.network()(grader.pipeline.prepare([knee.pixels for knee in knees])[0]).softmax(1)
    assert (torch.tensor([list(knee.probabilities.values()) for knee in knees]) - expected).abs().max() < 1e-4
