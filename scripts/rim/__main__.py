"""Train the rim network on the training split. The same command resumes after the last finished round."""

import argparse
from collections import deque
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from monai.transforms import Compose
from tqdm import tqdm, trange

from monai_siamgap import Bundle
from monai_siamgap.anatomy.margins import Margins
from monai_siamgap.anatomy.outliner import Outliner
from monai_siamgap.anatomy.rim_net import ROWS, RimNet, Window, network_input
from monai_siamgap.anatomy.rims import RimTracer, likely_rows
from monai_siamgap.bundles.migration import JOINT_SPACE, RIM
from monai_siamgap.compute.devices import cpu_has_bfloat16, keep_freed_memory
from monai_siamgap.datasets import CropDataset, LabelledDataset
from monai_siamgap.datasets.phantoms import draw_phantom
from monai_siamgap.files import atomic
from monai_siamgap.training.optimization import warm_up_and_decay
from monai_siamgap.transforms import CROP_SIZE, LoadCropd, StandardizeCropd
from scripts.rim.drawing import HALVES, RimmedKnee
from scripts.rim.examples import Example, examples
from scripts.rim.labels import agreed
from scripts.rim.tracing import trace

_BATCH, _FRESH = 32, 6  # windows in a step, and new knees for it; drawing is slower than learning
_PHANTOMS = 300
_WEIGHT_OF_GRADE = np.array([1, 1, 1, 2, 4])
_SHARP = np.zeros(CROP_SIZE)


def loss(network: RimNet, batch: Sequence[Example]) -> torch.Tensor:
    """Cross-entropy with a bell about each known row."""
    greys, rows, spreads = zip(*batch, strict=True)
    with torch.autocast("cpu", enabled=cpu_has_bfloat16()):
        logits = network(network_input(greys))
    truths, widths = (torch.from_numpy(np.stack(it)).float()[..., None] for it in (rows, spreads))
    bells = (-((torch.arange(ROWS) + 0.5 - truths.nan_to_num()) / widths).square() / 2).clamp(min=-30).softmax(-1)
    return -(bells * logits.log_softmax(-1) * truths.isfinite()).sum(-1).mean()


def train(network: RimNet, knees: Sequence[RimmedKnee], weights: np.ndarray, steps: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    optimizer = torch.optim.AdamW(network.train().parameters(), 6e-3, weight_decay=0.05, fused=True)
    schedule, recent = warm_up_and_decay(optimizer, steps, 0.04), torch.zeros(())
    pool: deque[Example] = deque(maxlen=4000)
    for _ in (bar := trange(steps, desc="Training", mininterval=30)):
        for index in random.choice(len(knees), _FRESH, p=weights / weights.sum()):
            pool += examples(knees[index], random)
        optimizer.zero_grad()
        (value := loss(network, [pool[it] for it in random.integers(len(pool), size=_BATCH)])).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimizer.step()
        schedule.step()
        bar.set_postfix_str(f"loss {recent.lerp_(value.detach(), 0.02):.3f}", refresh=False)
    network.eval()


def phantoms() -> list[RimmedKnee]:
    """With the beam along the plateau."""
    random = np.random.default_rng(0)
    gaps = random.uniform(-2, 30, (_PHANTOMS, 2)).clip(0)
    drawn = [draw_phantom(int(random.integers(5)), random, gaps=tuple(it)) for it in gaps]
    return [RimmedKnee(it.pixels, it.margins, it.margins.tibia, _SHARP) for it in drawn]


def traced_knees(dataset: Path) -> tuple[list[RimmedKnee], np.ndarray]:
    """The training knees whose outline is trusted, with the rims that could be traced, and their grades."""
    crops = CropDataset(
        LabelledDataset(dataset).records("train"), Compose([LoadCropd("image"), StandardizeCropd("image")])
    )
    outliner, knees, grades = Outliner.from_weights(Bundle().model_file(JOINT_SPACE)), [], []
    for crop, grade in zip(tqdm(crops.crops, "Tracing", mininterval=30), crops.labels.tolist(), strict=True):
        (outline,) = outliner(crop[None])
        if outline.is_trusted:
            pixels = crop[0].numpy().copy()
            knees.append(RimmedKnee(pixels, outline.margins, agreed(trace, pixels, outline.margins), _SHARP))
            grades.append(grade)
    return knees, np.array(grades)


def relabelled(network: RimNet, knee: RimmedKnee) -> RimmedKnee:
    """The network's own agreed rims. A tracing that they confirm stays, so that rims do not drift off edges."""
    rim = agreed(partial(_found, RimTracer(network)), knee.crop, knee.margins)
    for half, zone in zip(HALVES, knee.margins.weight_bearing(), strict=True):
        if np.abs(rim - knee.rim)[zone].mean() < 1:
            rim[half] = knee.rim[half]
    return knee._replace(rim=rim)


def _found(tracer: RimTracer, crop: np.ndarray, margins: Margins) -> np.ndarray:
    windows = Window.pair(margins)
    rows = likely_rows(tracer.chances(crop, windows))
    return np.array([window.y_of(it.min(0)) for window, it in zip(windows, rows, strict=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="the OAI crops")
    parser.add_argument("--steps", type=int, nargs="+", default=[3000, 12000], help="of each round")
    parser.add_argument("--checkpoint", type=Path, default=Path("siamgap-rim/checkpoint.pt"))
    parser.add_argument("--output", type=Path, default=Bundle().root / "models" / RIM)
    options = parser.parse_args()

    keep_freed_memory()
    torch.manual_seed(0)
    network = RimNet().eval()
    if options.checkpoint.is_file():
        done, traced, grades, state = torch.load(options.checkpoint, weights_only=False)
        network.load_state_dict(state)
    else:
        done, (traced, grades) = 0, traced_knees(options.dataset)
    weights = np.concatenate([_WEIGHT_OF_GRADE[grades], np.ones(_PHANTOMS)])
    for index in range(done, len(options.steps)):
        knees = [relabelled(network, it) for it in tqdm(traced, "Tracing", mininterval=30)] if index else traced
        known = sum(np.isfinite(it.rim[zone]).all() for it in knees for zone in it.margins.weight_bearing())
        print(f"Round {index + 1}: of {2 * len(knees)} compartments, {known} have a rim", flush=True)
        train(network, knees + phantoms(), weights, options.steps[index], index)
        with atomic(options.checkpoint) as path:
            torch.save([index + 1, traced, grades, network.state_dict()], path)
    torch.save(
        network.state_dict() | {name: it.detach().half() for name, it in network.named_parameters()}, options.output
    )


if __name__ == "__main__":
    main()
