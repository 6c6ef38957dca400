"""Train the locator's two networks on the training split. The same command resumes from its checkpoint."""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from monai.transforms import Compose
from sklearn.covariance import LedoitWolf
from tqdm import tqdm

from monai_siamgap import Bundle
from monai_siamgap.anatomy.locator_nets import NO_KNEE, LocatorNets
from monai_siamgap.bundles.migration import LOCATOR
from monai_siamgap.compute.devices import cpu_has_bfloat16, keep_freed_memory
from monai_siamgap.datasets import CropDataset, LabelledDataset
from monai_siamgap.files import atomic
from monai_siamgap.training.optimization import warm_up_and_decay
from monai_siamgap.transforms import LoadCropd, StandardizeCropd
from scripts.locator.scenes import Scenes, Studio


def losses(nets: LocatorNets, scenes: Scenes) -> torch.Tensor:
    """The scout's loss, and the examiner's for what it sees, where it moves the box, and the lateral side."""
    joints = scenes.labels != NO_KNEE
    windows = scenes.for_examiner()
    with torch.autocast("cpu", enabled=cpu_has_bfloat16()):
        seen = nets.examiner(windows)
    # The scout should peak on the best window, so its target falls as the framing gets worse.
    nearness = (-(scenes.moves[:, :3] / torch.tensor([0.22, 0.2, 0.45])).square().sum(1)).exp()
    return torch.stack(
        [
            F.binary_cross_entropy_with_logits(nets.scout(scenes.for_scout()).flatten(), joints * nearness),
            F.cross_entropy(seen.kinds, scenes.labels, label_smoothing=0.01),
            10 * F.smooth_l1_loss(seen.moves[joints], scenes.moves[joints], beta=0.03),
            F.binary_cross_entropy_with_logits(seen.fibula_left[joints], scenes.fibula_left[joints].float()),
        ]
    )


def train(nets: LocatorNets, studio: Studio, steps: int, checkpoint: Path) -> None:
    groups = [{"params": nets.scout.parameters(), "lr": 4e-3}, {"params": nets.examiner.parameters(), "lr": 6e-4}]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    schedule = warm_up_and_decay(optimizer, steps, 0.04)
    parts: list = [nets, optimizer, schedule]
    if checkpoint.is_file():
        for part, state in zip(parts, torch.load(checkpoint), strict=True):
            part.load_state_dict(state)
    recent = torch.zeros(4)
    for step in (bar := tqdm(range(schedule.last_epoch, steps), mininterval=10)):
        torch.manual_seed(step)
        optimizer.zero_grad()
        (loss := losses(nets, studio.batch(4))).sum().backward()
        optimizer.step()
        schedule.step()
        recent.lerp_(loss.detach(), 0.02)
        bar.set_postfix_str("scout {:.3f}, kind {:.3f}, move {:.3f}, side {:.3f}".format(*recent), refresh=False)
        if (step + 1) % 250 == 0 or step + 1 == steps:
            with atomic(checkpoint) as partial:
                torch.save([part.state_dict() for part in parts], partial)


@torch.no_grad()
def measure_knees(nets: LocatorNets, studio: Studio) -> None:
    """Fit the Gaussian of training knees that the examiner measures distance from."""
    torch.manual_seed(0)
    features = torch.cat([nets.examiner(studio.well_framed_knees(64).for_examiner()).features for _ in range(100)])
    gaussian = LedoitWolf().fit(features.double().numpy())
    nets.examiner.centre.copy_(torch.from_numpy(gaussian.location_))
    nets.examiner.whitening.copy_(torch.linalg.cholesky(torch.from_numpy(gaussian.precision_)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="the OAI crops")
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--checkpoint", type=Path, default=Path("siamgap-locator/checkpoint.pt"))
    parser.add_argument("--output", type=Path, default=Bundle().model_file(LOCATOR))
    options = parser.parse_args()

    keep_freed_memory()
    torch.manual_seed(0)
    read = Compose([LoadCropd("image"), StandardizeCropd("image")])
    knees = CropDataset(LabelledDataset(options.dataset).records("train"), read)
    is_right = torch.tensor([record["image"].stem.endswith("R") for record in knees.data])
    studio = Studio(knees.crops, knees.labels, is_right, drawings=6000)
    nets = LocatorNets("timm/resnet18.tv_in1k")
    train(nets, studio, options.steps, options.checkpoint)
    for weight in nets.parameters():
        weight.data.copy_(weight.half())
    measure_knees(nets.eval(), studio)
    state = nets.state_dict() | {name: weight.detach().half() for name, weight in nets.named_parameters()}
    torch.save(state, options.output)


if __name__ == "__main__":
    main()
