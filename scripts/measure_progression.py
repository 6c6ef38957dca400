"""Set and check the threshold for progression: python -m scripts.measure_progression DATASET [--bundle DIR]

Each validation knee is compared with copies that are cut as another detector might. Their spread is set to that of real
second crops of the same films: expected grades that differ with a standard deviation of about 0.14.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from monai_siamgap import Grader
from monai_siamgap.anatomy.moves import Move
from monai_siamgap.datasets import LabelledDataset
from scripts.measure_joint_space import by_patient

_FALSE_SHARE = 0.01


def other_crop(crop: np.ndarray, random: np.random.Generator) -> Image.Image:
    """Shifted, scaled, of another aspect, and stored at 224 px."""
    scale, taller = np.exp(random.normal(0, (0.04, 0.11)))
    move = Move.of(scale, taller, shift=tuple(random.normal(0, (5, 8))))
    return Image.fromarray(move.crop(crop)).resize((224, 224), Image.Resampling.BICUBIC)


def answers(grader: Grader, files: list[Path]) -> np.ndarray:
    """``[2, N]``: each file's grade and severity; NaN if it has none."""
    knees = (result.findings[0] for result in grader.read(files))
    return np.array([(it.grade, it.severity) if it.probabilities else (np.nan, np.nan) for it in knees]).T


def counted(first: np.ndarray, later: np.ndarray, threshold: float) -> np.ndarray:
    """1 for a progression that counts, -1 for an improvement, and else 0."""
    way = np.nan_to_num(np.sign(later[0] - first[0]))
    return way * (way * (later[1] - first[1]) > threshold)


def second_crops(grader: Grader, files: list[Path], copies: int) -> np.ndarray:
    """``[2, copies, N]``: the :func:`answers` to other crops."""
    random, found = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(copies):
            paths = [Path(folder, f"{number}.bmp") for number in range(len(files))]
            for file, path in zip(files, paths, strict=True):
                other_crop(np.asarray(Image.open(file).convert("L")), random).save(path)
            found.append(answers(grader, paths))
    return np.stack(found, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--bundle", type=Path)
    parser.add_argument("--copies", type=int, default=3)
    options = parser.parse_args()
    grader, records = Grader(options.bundle), LabelledDataset(options.dataset).records("val")
    files, truths = [it["image"] for it in records], np.array([it["label"] for it in records])
    own, others = answers(grader, files)[:, None], second_crops(grader, files, options.copies)
    threshold = grader.pipeline.model.severity_threshold

    def show(title: str, hits: np.ndarray, among: np.ndarray) -> None:
        figure = by_patient(np.mean, [files[it] for it in np.flatnonzero(among)], hits.mean(0)[among])
        print("{}: {value:.1%} ({low:.1%} to {high:.1%}; {of} knees)".format(title, **figure))

    print(f"standard deviation of the severity between two crops: {np.nanstd(others[1] - own[1]):.3f}")
    least = next(it for it in np.arange(0, 4, 0.05) if np.abs(counted(own, others, it)).mean() <= _FALSE_SHARE)
    print(f"the least threshold with at most 1 % of false changes, up or down: {least:.2f}; the bundle's: {threshold}")
    for limit in (0, threshold):
        found = counted(own, others, limit)
        show(f"at {limit}, any false change", found != 0, np.isfinite(own[0, 0]))
        show(f"at {limit}, false progression", found > 0, np.isfinite(own[0, 0]))
        show(f"at {limit}, false incident OA", (found > 0) & (others[0] >= 2), own[0, 0] < 2)
    # No knee has two visits here, so a step is from one knee to the knees that readers graded higher.
    for low, high in ((0, 1), (1, 2), (2, 3), (3, 4), (0, 2)):
        for limit in (0, threshold):
            found = counted(own, own[:, 0, truths == high, None], limit)
            show(f"at {limit}, steps from KL-{low} to KL-{high} that count", found > 0, truths == low)


if __name__ == "__main__":
    main()
