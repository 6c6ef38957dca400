"""The validation metrics again, with each crop cut or saved differently, through the whole of ``siamgap predict``.

python -m scripts.measure_robustness DATASET [--bundle DIR] [--only WORD]. It needs scikit-image.
"""

import argparse
import io
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from scipy import ndimage
from skimage.exposure import equalize_adapthist

from monai_siamgap import Grader
from monai_siamgap.datasets import LabelledDataset
from monai_siamgap.stats.bootstrap import resampled_knees
from monai_siamgap.stats.intervals import interval
from monai_siamgap.training.metrics import Predictions

Change = Callable[[Image.Image], Image.Image]


def warp(across: float = 0, down: float = 0, scale: float = 1, degrees: float = 0) -> Change:
    """Move the knee in its frame, by shares of the side. What comes into view repeats the crop's edge."""

    def change(crop: Image.Image) -> Image.Image:
        cos, sin, centre = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), (crop.width - 1) / 2
        matrix = np.array([[cos, -sin], [sin, cos]]) / scale
        offset = centre - matrix @ (centre + crop.width * np.array([down, across]))
        return Image.fromarray(ndimage.affine_transform(np.asarray(crop), matrix, offset, order=1, mode="nearest"))

    return change


def gamma(exponent: float) -> Change:
    return lambda crop: crop.point(lambda grey: round(255 * (grey / 255) ** exponent))


def jpeg(quality: int) -> Change:
    def change(crop: Image.Image) -> Image.Image:
        crop.save(saved := io.BytesIO(), "JPEG", quality=quality)
        return Image.open(saved)

    return change


def narrow_window(crop: Image.Image) -> Image.Image:
    """A display window of 1.5 standard deviations to each side of the mean."""
    pixels = np.asarray(crop, float)
    return Image.fromarray((((pixels - pixels.mean()) / (3 * pixels.std()) + 0.5).clip(0, 1) * 255).astype(np.uint8))


def clahe(crop: Image.Image) -> Image.Image:
    """scikit-image's defaults: 8 × 8 tiles, and a clip limit of 0.01."""
    return Image.fromarray((equalize_adapthist(np.asarray(crop)) * 255).round().astype(np.uint8))


CHANGES: dict[str, Change] = {
    "Unchanged": Image.Image.copy,
    "Shifted 5 % across": warp(across=0.05),
    "Shifted 5 % up": warp(down=-0.05),
    "Shifted 5 % down": warp(down=0.05),
    "Scaled by +10 %": warp(scale=1.1),
    "Scaled by −10 %": warp(scale=0.9),
    "Rotated by 5°": warp(degrees=5),
    "Resized to 224 px": lambda crop: crop.resize((224, 224)),
    "JPEG at quality 98": jpeg(98),
    "JPEG at quality 75": jpeg(75),
    "Inverted": ImageOps.invert,
    "Gamma 0.6": gamma(0.6),
    "Gamma 1.6": gamma(1.6),
    "White border of 5 %": lambda crop: ImageOps.expand(crop, 15, 255),
    "Narrow window": narrow_window,
    "CLAHE": clahe,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--bundle", type=Path)
    parser.add_argument("--only", default="", metavar="WORD", help="only the changes whose names have this word")
    options = parser.parse_args()
    grader = Grader(options.bundle)
    grades = grader.bundle.grades
    records = LabelledDataset(options.dataset, grades).records("val")
    early = np.isin([grades[record["label"]] for record in records], (0, 2))

    print("| Change | Refused | KL-0 against KL-2 | Points gained (95 %) | AUC | Five grades | Quadratic κ |")
    print("| --- " * 7 + "|")
    unchanged, probabilities = None, {}
    for name, change in CHANGES.items():
        if name != "Unchanged" and options.only not in name:
            continue
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"{index}.bmp") for index in range(len(records))]
            for file, record in zip(files, records, strict=True):
                change(Image.open(record["image"]).convert("L")).save(file)
            answers = [result.findings[0].probabilities for result in grader.read(files)]
        graded = np.array([bool(answer) for answer in answers])
        logits = torch.tensor([[answer.get(grade, 1.0) for grade in grades] for answer in answers]).log()
        predictions = Predictions.of(logits, records, grades)
        probabilities[name] = np.where(graded[:, None], predictions.probabilities, np.nan)
        # A refused knee counts as wrong in both accuracies; AUC and kappa are of the graded ones.
        truth, score = predictions.early_oa()
        right = np.zeros(len(records))
        right[early] = ((score > 0.5) == truth) & graded[early]
        unchanged = right if unchanged is None else unchanged
        gains = 100 * (right - unchanged)
        drawn = [gains[knees][early[knees]].mean() for knees in resampled_knees(predictions.patients)]
        gain = interval(gains[early].mean(), drawn)
        metrics = predictions[graded].metrics()
        print(
            f"| {name} | {(~graded).sum()} | {100 * right[early].mean():.1f} % "
            f"| {gain['value']:+.1f} ({gain['low']:+.1f} to {gain['high']:+.1f}) | {metrics['early_oa_auc']:.3f} "
            f"| {100 * metrics['accuracy'] * graded.mean():.1f} % | {metrics['quadratic_kappa']:.3f} |",
            flush=True,
        )
    before = probabilities.pop("Unchanged")
    for name, after in probabilities.items():
        moves = np.abs(after - before).max(1)
        both = np.isfinite(moves)
        print(
            f"{name}, on {both.sum()} knees: a probability moves by {np.median(moves[both]):.3f} at the median and "
            f"{moves[both].max():.3f} at most, and by over 0.03 for {(moves > 0.03).sum()}; "
            f"{(after.argmax(1) != before.argmax(1))[both].sum()} grades change"
        )


if __name__ == "__main__":
    main()
