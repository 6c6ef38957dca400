import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from torch import nn

from monai_siamgap import SiameseGAPNet, UserError
from monai_siamgap.networks.grading import with_slips
from monai_siamgap.networks.weights import fold_batch_norm

VARIANTS = [
    {},
    {"levels": [4], "pooling": "max"},
    {"levels": [1, 3], "pooling": "both", "fusion": "concat", "num_classes": 5},
    {"trunk": "resnet18", "resolution": 96},
]


def pairs(count=2):
    return torch.randn(count, 2, 128, 128, generator=torch.Generator().manual_seed(0))


def test_the_default_is_the_papers():
    network = SiameseGAPNet()
    convs = [module for module in network.modules() if isinstance(module, nn.Conv2d)]
    assert [conv.out_channels for conv in convs] == [32] * 2 + [64] * 3 + [128] * 4 + [256] * 4
    assert [index for index, conv in enumerate(convs) if conv.stride == (2, 2)] == [2, 5, 9]
    assert sum(weight.numel() for weight in network.parameters()) == 2_686_690
    assert convs[-1].weight.std().item() == pytest.approx((2 / (256 * 9)) ** 0.5, rel=0.02)


def test_the_pair_runs_as_one_batch_in_channels_last():
    network, seen = SiameseGAPNet(), []
    network.stages[0].register_forward_hook(lambda _, __, maps: seen.append(maps))
    network(pairs(1))
    assert [maps.shape for maps in seen] == [(2, 32, 128, 128)]
    assert seen[0].is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("arguments", VARIANTS)
@torch.no_grad()
def test_scripted_folded_and_rebuilt_networks_agree(arguments):
    network = SiameseGAPNet(**arguments)
    network(pairs())  # gives batch norm something to fold
    logits = network.eval()(pairs())
    assert logits.shape == (2, arguments.get("num_classes", 2))
    rebuilt = SiameseGAPNet(**network.arguments()).eval()
    rebuilt.load_state_dict(network.state_dict())
    for other in (torch.jit.script(network), fold_batch_norm(network), rebuilt):
        torch.testing.assert_close(other(pairs()), logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("fusion", "symmetric"), [("sum", True), ("concat", False)])
def test_summed_branches_do_not_care_which_patch_is_medial(fusion, symmetric):
    network = SiameseGAPNet(fusion=fusion, resolution=32).eval()
    assert torch.allclose(network(pairs()), network(pairs().flip(1)), atol=1e-6) == symmetric


def test_calibration_applies_in_evaluation_only():
    calibration, logits = SiameseGAPNet().calibration, torch.tensor([[2.0, 4.0]])
    calibration.load_state_dict({"temperature": torch.tensor(2.0), "log_prior": torch.tensor([0.0, -1.0])})
    assert calibration.train()(logits).tolist() == [[2, 4]]
    assert calibration.eval()(logits).tolist() == [[1, 1]]


def test_a_pretrained_trunk_loads_from_a_folder(tmp_path):
    from monai.networks.nets import ResNet

    source = ResNet("basic", [2] * 4, [64, 128, 256, 512], spatial_dims=2, bias_downsample=False).state_dict()
    save_file(source, tmp_path / "model.safetensors")
    network = SiameseGAPNet(trunk="resnet18", pretrained=str(tmp_path))
    assert torch.equal(network.stages[0][0].weight, source["conv1.weight"].sum(1, keepdim=True))
    assert torch.equal(network.stages[3][1].conv2.weight, source["layer4.1.conv2.weight"])
    with pytest.raises(UserError, match="fits the trunk"):
        SiameseGAPNet(trunk="resnet34", pretrained=str(tmp_path))


@pytest.mark.parametrize("wrong", [{"levels": [5]}, {"pooling": "gap"}, {"fusion": "add"}, {"trunk": "vit"}])
def test_wrong_arguments_are_named(wrong):
    with pytest.raises(UserError, match=next(iter(wrong))):
        SiameseGAPNet(**wrong)


@given(st.integers(0, 1000), st.sampled_from([0.0, 0.02, 0.1]))
def test_a_slip_moves_probability_to_the_neighbouring_grades_alone(seed, slip):
    logits = 5 * torch.randn(4, 5, generator=torch.Generator().manual_seed(seed))
    moves = torch.eye(5) + slip * (torch.ones(4).diag(1) + torch.ones(4).diag(-1))
    expected = logits.softmax(1) @ (moves / moves.sum(1, keepdim=True))
    torch.testing.assert_close(with_slips(logits, torch.tensor(slip)).softmax(1), expected)
