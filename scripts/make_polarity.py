"""Remake the small network that tells a crop from its negative: python -m scripts.make_polarity DATASET"""

import sys
from pathlib import Path

import torch
import torch.nn.functional as F

from monai_siamgap.datasets import LabelledDataset
from monai_siamgap.radiographs import read_radiograph
from monai_siamgap.transforms.pixels import normalize, resize
from monai_siamgap.transforms.polarity import POLARITY_WEIGHTS, PolarityNet, sketch
from scripts.locator.scenes import blur, chance, field, uniform

SIDE, BATCH, STEPS = 80, 48, 3000


def positives(dataset: Path) -> torch.Tensor:
    """The training crops within 0 and 1. The few whose detail runs against the mean crop's are inverted."""
    films = (read_radiograph(knee["image"]) for knee in LabelledDataset(dataset).records("train"))
    crops = torch.cat([resize(torch.from_numpy(film.pixels)[None, None], SIDE) for film in films])
    detail = normalize(crops - blur(crops, 8))
    crops = crops * (detail * detail.mean(0)).sum((2, 3), keepdim=True).sign()
    crops = crops - crops.amin((2, 3), keepdim=True)
    return crops / crops.amax((2, 3), keepdim=True)


def changed(crops: torch.Tensor) -> torch.Tensor:
    """Framed loosely, exposed otherwise, and cut off by borders of any grey and shape."""
    count, axis = len(crops), torch.linspace(-1, 1, SIDE)
    x, y = torch.meshgrid(axis, axis, indexing="xy")
    zoom, tilt = uniform(count, -0.3, 0.4), uniform(count, -0.25, 0.25)
    across = (x + tilt * y) * zoom.exp() + uniform(count, -0.25, 0.25)
    down = (y - tilt * x) * (zoom + uniform(count, -0.4, 0.5)).exp() + uniform(count, -0.3, 0.3)
    grid = torch.cat([across, down], 1).permute(0, 2, 3, 1)
    films = F.grid_sample(crops, grid, padding_mode="border", align_corners=False) ** uniform(count, -0.8, 0.8).exp()
    films = films + (films - blur(films, 6)) * uniform(count, -2, 3).clamp(min=0)
    films = films - (blur(films, 7) - 0.5) * uniform(count, -1.3, 1.3).clamp(min=0)  # equalised
    films = torch.where(chance(count, 0.2), (normalize(films) * uniform(count, 0.3, 0.8) + 0.5).clamp(0, 1), films)
    films = films + field(count, 1, 4, (SIDE, SIDE)) * uniform(count, 0, 0.08)
    for edge in (across.abs(), down.abs(), x + tilt * y, y, torch.hypot(x, y) - 0.2):
        outside = (edge > uniform(count, 0.65, 1.05)) & chance(count, 0.25)
        films = torch.where(outside, uniform(count, -1, 2.5), films)
    return films


def main(dataset: Path) -> None:
    torch.manual_seed(0)
    crops, network = positives(dataset), PolarityNet()
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, STEPS)
    for _ in range(STEPS):
        knees = crops[torch.randint(len(crops), (BATCH,))]
        knees = torch.cat([knees[:8], changed(knees[8:])])
        F.softplus(network(sketch(knees))).mean().backward()  # the network is odd, so positives teach it both answers
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    torch.save(network.state_dict(), POLARITY_WEIGHTS)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
