import pytest
import torch
import torch.nn.functional as F

from monai_siamgap.networks.baselines import BASELINES, BaselineNet
from scripts.paper_tables import TABLE_IV


@pytest.mark.parametrize("name", BASELINES)
@pytest.mark.slow
def test_a_baseline_has_the_papers_size_and_trains_a_step(name):
    torch.manual_seed(0)
    network = BaselineNet(name, resolution=64 if name == "tiulpin" else 16)
    assert sum(weight.numel() for weight in network.parameters()) / 1e6 == pytest.approx(TABLE_IV[name][2], abs=0.01)

    images = torch.randn(2, 1, 299, 299) if network.whole_crop else torch.randn(2, 2, 128, 128)
    first = next(network.parameters())
    before = first.detach().clone()
    F.cross_entropy(network(images), torch.tensor([0, 1])).backward()
    torch.optim.SGD(network.parameters(), 0.1).step()
    assert first.isfinite().all()
    assert not torch.equal(first, before)


def test_tiulpins_network_has_his_count():
    assert sum(weight.numel() for weight in BaselineNet("tiulpin").parameters()) == 149_314
