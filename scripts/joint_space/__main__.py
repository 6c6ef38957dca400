"""Train the joint space network on the training split. The same command resumes after the last finished round."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from monai.transforms import Compose
from tqdm import trange

from monai_siamgap import Bundle
from monai_siamgap.anatomy.margin_net import COLUMNS, ROWS, MarginNet, joint_windows
from monai_siamgap.anatomy.margins import CENTRES, Margins
from monai_siamgap.anatomy.outliner import Outliner
from monai_siamgap.bundles.migration import JOINT_SPACE
from monai_siamgap.compute.devices import cpu_has_bfloat16, keep_freed_memory
from monai_siamgap.datasets import CropDataset, LabelledDataset
from monai_siamgap.datasets.phantoms import draw_phantom
from monai_siamgap.files import atomic
from monai_siamgap.training.optimization import warm_up_and_decay
from monai_siamgap.transforms import CROP_SIZE, LoadCropd, StandardizeCropd
from scripts.joint_space.labels import agreed, distance
from scripts.joint_space.tracing import trace
from scripts.joint_space.variations import Knee, degraded, moved, narrowed

_REAL, _DRAWN = 15, 1  # knees in a batch
_WEIGHT_OF_GRADE = np.array([1, 1, 1.5, 3, 8])
_X = (np.arange(COLUMNS) + 0.5) * CROP_SIZE / COLUMNS


def loss(network: MarginNet, knees: Sequence[Knee]) -> torch.Tensor:
    """Cross-entropy with a narrow bell about each true place. The weight-bearing parts count most."""
    windows = joint_windows(torch.from_numpy(np.stack([knee.crop for knee in knees]))[:, None])
    with torch.autocast("cpu", enabled=cpu_has_bfloat16()):
        margins, ends = network(windows)
    truths = [knee.margins for knee in knees]
    rows = np.array([[np.interp(_X, CENTRES, line) for line in it[:2]] for it in truths]) - ROWS.start
    weights = np.array([np.interp(_X, CENTRES, it.over_plateau() + 1.5 * it.weight_bearing().any(0)) for it in truths])
    columns = np.array([it[2:] for it in truths]) * COLUMNS / CROP_SIZE
    along_margins = _misplacement(margins.transpose(2, 3), rows) * torch.from_numpy(weights).float()[:, None]
    return along_margins.mean() + 0.15 * _misplacement(ends, columns).mean()


def _misplacement(logits: torch.Tensor, places: np.ndarray) -> torch.Tensor:
    offsets = torch.arange(logits.shape[-1]) + 0.5 - torch.from_numpy(places).float()[..., None]
    bell = (-offsets.square() / (2 * 0.8**2)).clamp(min=-30).softmax(-1)
    return -(bell * F.log_softmax(logits.contiguous(), -1)).sum(-1)


def train(network: MarginNet, knees: Sequence[Knee], grades: np.ndarray, steps: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    drawn = (
        draw_phantom(int(random.integers(5)), random, gaps=tuple(random.uniform(-2, 30, 2).clip(0))) for _ in range(400)
    )
    phantoms = [Knee(it.pixels, it.margins) for it in drawn]
    chances = _WEIGHT_OF_GRADE[grades] / _WEIGHT_OF_GRADE[grades].sum()
    optimizer = torch.optim.AdamW(network.train().parameters(), 4e-3, weight_decay=0.05, fused=True)
    schedule, recent = warm_up_and_decay(optimizer, steps, 0.04), torch.zeros(())
    for _ in (bar := trange(steps, desc="Training", mininterval=30)):
        chosen = random.choice(len(knees), _REAL, p=chances)
        batch = [
            narrowed(knees[it], random) if grades[it] < 4 and random.random() < 0.3 else knees[it] for it in chosen
        ]
        batch += [phantoms[it] for it in random.integers(len(phantoms), size=_DRAWN)]
        batch = [Knee(degraded(crop, random), margins) for crop, margins in (moved(it, random) for it in batch)]
        optimizer.zero_grad()
        (value := loss(network, batch)).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimizer.step()
        schedule.step()
        bar.set_postfix_str(f"loss {recent.lerp_(value.detach(), 0.02):.3f}", refresh=False)
    network.eval()


def relabelled(
    network: MarginNet, crops: np.ndarray, grades: np.ndarray, traced: Sequence[Margins | None]
) -> list[Margins | None]:
    """The network's own agreed outlines. A tracing that they confirm stays, so that margins do not drift off edges."""
    outliner = Outliner(network)
    found = agreed(lambda batch: [it.margins for it in outliner(torch.from_numpy(batch)[:, None])], crops, grades)
    return [
        old._replace(left=new.left, right=new.right) if old and new and distance(old, new) < 1 else new
        for old, new in zip(traced, found, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="the OAI crops")
    parser.add_argument("--leave-out", type=Path, help="masks for evaluation; their patients are not trained on")
    parser.add_argument("--steps", type=int, nargs="+", default=[1500, 2000, 5000], help="of each round")
    parser.add_argument("--checkpoint", type=Path, default=Path("siamgap-joint-space/checkpoint.pt"))
    parser.add_argument("--output", type=Path, default=Bundle().model_file(JOINT_SPACE))
    options = parser.parse_args()

    keep_freed_memory()
    torch.manual_seed(0)
    left_out = {mask.stem[:-1] for mask in options.leave_out.iterdir()} if options.leave_out else set()
    records = [it for it in LabelledDataset(options.dataset).records("train") if it["image"].stem[:-1] not in left_out]
    dataset = CropDataset(records, Compose([LoadCropd("image"), StandardizeCropd("image")]))
    crops, grades, network = dataset.crops[:, 0].numpy(), dataset.labels.numpy(), MarginNet().eval()

    if options.checkpoint.is_file():
        done, traced, state = torch.load(options.checkpoint, weights_only=False)
        network.load_state_dict(state)
    else:
        done, traced = 0, agreed(trace, crops, grades)
    for index in range(done, len(options.steps)):
        labels = relabelled(network, crops, grades, traced) if index else traced
        kept = [place for place, label in enumerate(labels) if label]
        knees = [Knee(crop, label) for crop, label in zip(crops, labels, strict=True) if label]
        print(f"Round {index + 1}: of {np.bincount(grades)} knees by grade, {np.bincount(grades[kept])} have labels")
        train(network, knees, grades[kept], options.steps[index], index)
        with atomic(options.checkpoint) as partial:
            torch.save([index + 1, traced, network.state_dict()], partial)
    torch.save(
        network.state_dict() | {name: it.detach().half() for name, it in network.named_parameters()}, options.output
    )


if __name__ == "__main__":
    main()
