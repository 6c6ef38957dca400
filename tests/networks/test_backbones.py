import os
import subprocess

import pytest
import torch
from monai.networks.nets import EfficientNetBNFeatures, SEResNet50

from monai_siamgap import Bundle, Grader, SiameseGAPNet
from monai_siamgap.inference.gradcam import KneeGradCAM
from tests.support import needs, probabilities, read_rows, rows_by, train


@pytest.mark.parametrize(
    ("trunk", "width"),
    [
        (lambda: "efficientnet-b0", 144 + 240 + 672 + 1280),
        (lambda: "densenet121", 128 + 256 + 512 + 1024),
        (lambda: EfficientNetBNFeatures("efficientnet-b0", pretrained=False), 24 + 40 + 112 + 320),
        (lambda: SEResNet50(layers=(1, 1, 1, 1), spatial_dims=2, in_channels=1), None),
    ],
)
def test_a_backbone_is_pooled_over_four_stages_and_explained(trunk, width):
    network, pairs = SiameseGAPNet(5, trunk=trunk(), resolution=64), torch.randn(2, 2, 128, 128)
    assert network.strides == [4, 8, 16, 32]
    assert width in (None, network.patch_width)
    network(pairs).sum().backward()
    assert all(it.grad is not None for it in network.parameters() if it.requires_grad)
    logits, maps = KneeGradCAM(network.eval())(pairs)
    torch.testing.assert_close(logits, network(pairs.flip(1)))
    assert maps.shape == (2, 1, 299, 299)


@pytest.mark.slow
def test_a_trunk_given_by_its_target_trains_and_grades(phantoms, tmp_path):
    trunk = {"_target_": "EfficientNetBN", "model_name": "efficientnet-b0", "pretrained": False}
    run = train(phantoms, tmp_path, epochs=1, resolutions=64, **{"network_def#trunk": trunk})
    assert Bundle(run).definition("network_def")["trunk"] == trunk
    rows = read_rows(run / "validation/knees.csv")
    graded = rows_by(Grader(run, locate=False), *(phantoms / row["file"] for row in rows))
    assert probabilities(graded) == pytest.approx(probabilities(rows), abs=1e-4)


@pytest.mark.slow
def test_timms_models_are_trunks_and_our_efficientnet_is_timms():
    python = needs(os.environ.get("SIAMGAP_LABEL_PYTHON"), "SIAMGAP_LABEL_PYTHON, a Python with torchvision and timm")
    script = """
import timm, torch
from monai_siamgap import SiameseGAPNet
from monai_siamgap.networks.trunks import efficientnet
for name in ("timm/convnext_atto", "mobilenetv3_small_050", "swin_tiny_patch4_window7_224", "vit_tiny_patch16_224"):
    network = SiameseGAPNet(5, trunk=name, levels=(1, 2, 3))
    network(torch.randn(2, 2, 128, 128)).sum().backward()
assert SiameseGAPNet(5, trunk="resnet18.a1_in1k", pretrained=True).patch_width == 960
theirs = timm.create_model("tf_efficientnetv2_s.in21k_ft_in1k", pretrained=True, in_chans=1, pad_type="").eval()
ours, images = torch.nn.Sequential(*efficientnet(True, whole=True)).eval(), torch.randn(1, 1, 64, 64)
torch.testing.assert_close(ours(images), theirs.forward_features(images), atol=1e-3, rtol=1e-3)
"""
    assert subprocess.run([python, "-c", script]).returncode == 0


def test_a_backbones_first_stage_can_be_frozen_alone():
    network = SiameseGAPNet(5, trunk="densenet121", resolution=64)
    network.freeze(1)
    learns = {name: it.requires_grad for name, it in network.named_parameters()}
    assert not any(learn for name, learn in learns.items() if "denseblock1" in name)
    assert all(learn for name, learn in learns.items() if "denseblock2" in name)
    features = network.train().stages[0].network.features
    assert (features.norm0.training, features.norm5.training) == (False, True)
